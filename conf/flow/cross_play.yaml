# One team, made up of the agents of two players. The first stored player's game is played unless env= is given.
loop: runner.flows.cross_play->CrossPlay
players: []             # run folders, policy files, pool folders, random, scripted or module:Class
team: null              # the team that they make up; null: the first of several agents
row_agents: null        # patterns of the agents that a row's player plays; null: the first half
test_episodes: 100      # episodes for each ordered pair of players
test_mode: sample       # how all players act: sample or greedy
envs: 16                # environment copies
workers: 0              # processes that step the copies of an outside game; 0: the main process
timeout: null           # seconds that one call to the game may take
