# One test, with no learning. If a team loads a run, that run's game is played unless env= is given.
loop: runner.flows.evaluate->Evaluate
envs: 16                # environment copies
workers: 0              # processes that step the copies of an outside game; 0: the main process
actors: 0               # Ray actors that share the episodes; 0: no Ray
timeout: null           # seconds that one call to a team or the game may take
record: false           # whether the episodes are stored, under recording/
video: false            # whether a video of one episode is recorded, under videos/
test_episodes: 100      # episodes to play
test_on: {}             # more tests, on the game with some keys changed, as {NAME: {KEY: VALUE}}

objective: null         # TEAM/METRIC, nash_conv or module->function; null: the first team's return
direction: auto         # max or min the objective; auto: min for nash_conv, else max
target: null            # the value that the objective should reach
require_target: false   # exit with status 3 if the objective does not reach the target
infos: []               # numbers in the game's infos to log, as NAME, NAME:sum or NAME:last
agent_returns: false    # whether each agent's return is logged too, as agent_return/AGENT
callbacks: []           # module->Class of each callback, which is called after the test
