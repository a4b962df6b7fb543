# The keys of every flow that trains.
envs: 16                # environment copies; a step is one tick of one copy
workers: 0              # processes that step the copies of an outside game; 0: the main process
actors: 0               # Ray actors that step the copies, play matches or train oracles; 0: no Ray
timeout: null           # seconds that one call to a team or the game may take
align_episodes: false   # whether finished copies pause until all have finished

steps: 300000           # budget in steps; the first of the three budgets to be reached ends the run
episodes: null          # budget in episodes
seconds: null           # budget in seconds, tests included
horizon: first          # the budget that schedules follow after a resume: first or current

unit: steps             # unit of the intervals below: steps or episodes
train_after: 0          # delay before any team learns
train_every: 1          # interval between calls that let the teams learn
test_after: 0           # delay before the first test (evaluation)
test_every: auto        # interval between tests; auto: a tenth of the budget; 0: the final test only
log_every: auto         # interval between training curve points; auto: a hundredth of the budget
test_episodes: 32       # episodes in each test; 0: no tests
best_episodes: auto     # in a final test of the best policies; auto: 10 x test_episodes; 0: none
test_on: {}             # more tests, on the game with some keys changed, as {NAME: {KEY: VALUE}}
video: false            # whether each test also records a video of one episode, under videos/
checkpoint_every: auto  # checkpoint interval; auto: a tenth of the budget; 0: at the end only
checkpoint_keep: 3      # number of checkpoints to keep
checkpoint_replay: true # whether checkpoints hold the replay buffers, which an exact resume needs

objective: null         # TEAM/METRIC, nash_conv or module->function; null: the flow's default
direction: auto         # max or min the objective; auto: min for nash_conv, else max
target: null            # stop when the objective reaches this value
require_target: false   # exit with status 3 if the objective never reaches the target
infos: []               # numbers in the game's infos to log, as NAME, NAME:sum or NAME:last
agent_returns: false    # whether each agent's return is logged too, as agent_return/AGENT
callbacks: []           # module->Class of each callback, which is called after every test
