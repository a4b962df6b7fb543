# Simulators in other processes, which connect over HTTP. See docs/external.md.
game: runner.games.external.game->External
agents: null            # ids, or {ID: {observation_space: SPACE, action_space: SPACE}}; null: [agent]
observation_space: null # of each agent that has none of its own, such as {type: Box, shape: [4]}
action_space: null      # likewise, such as {type: Discrete, n: 2}
state_space: null       # of the global state, which central critics see; null: there is none
turn_based: false       # whether agents take turns; if so, env.teams=auto gives each a team
max_steps: null         # steps after which an episode is truncated, and goes on as a new one

host: 127.0.0.1         # the address to listen on; any but loopback needs a token in MARL_TOKEN
port: 8000              # the port to listen on; 0: any free one
max_body: 4194304       # the largest request body, in bytes
idle_timeout: 60.0      # seconds without a request, after which an episode counts as abandoned
