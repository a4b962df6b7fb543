# The keys of every flow that trains.
envs: 16                # game copies; a step is one tick of one copy
workers: 0              # processes that step the copies of an outside game; 0: the main one
actors: 0               # Ray actors that share the copies, or play matches and oracles; 0: no Ray
timeout: null           # seconds that one call of a team or the game may take
align_episodes: false   # whether finished copies pause until all have finished

steps: 300000           # budget; the first of the three that is reached ends the run
episodes: null          # budget
seconds: null           # budget, tests included
horizon: first          # the budget that schedules follow after a resume: first or current

unit: steps             # what the cadences below count: steps or episodes
train_after: 0          # before any team learns
train_every: 1          # between chances to learn
test_after: 0           # before the first test
test_every: auto        # between tests; auto: a tenth of the budget; 0: the closing test only
log_every: auto         # between points of the training curves; auto: a hundredth of the budget
test_episodes: 32       # in each test; 0: no tests
best_episodes: auto     # in the closing test of the best policies; auto: ten times as many; 0: none
video: false            # whether each test also films an episode, under videos/
checkpoint_every: auto  # between checkpoints; auto: a tenth of the budget; 0: at the end only
checkpoint_keep: 3      # how many
checkpoint_replay: true # whether they hold replays, without which a resume is not exact

objective: null         # TEAM/FIGURE, nash_conv or module->function; null: the flow's own
direction: auto         # which way the objective is better: max, min, or auto: min for nash_conv
target: null            # stop when the objective reaches this
require_target: false   # exit with status 3 if it never does
infos: []               # numbers in the game's infos to log, as NAME, NAME:sum or NAME:last
callbacks: []           # module->Class of each class that hears of the tests
