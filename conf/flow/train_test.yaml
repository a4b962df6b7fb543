# All teams train against each other, and are tested now and then.
loop: runner.flows.train_test->TrainTest
envs: 16                # game copies; a step is one tick of one copy
align_episodes: false   # whether finished copies pause until all have finished

steps: 300000           # budget; the first of the three that is reached ends the run
episodes: null          # budget
seconds: null           # budget, tests included

unit: steps             # what the five cadences below count: steps or episodes
train_after: 0          # before any team learns
train_every: 1          # between chances to learn
test_after: 0           # before the first test
test_every: auto        # between tests; auto: a tenth of the budget; 0: the closing test only
log_every: auto         # between points of the training curves; auto: a hundredth of the budget
test_episodes: 32       # in each test; 0: no tests

objective: null         # TEAM/FIGURE or module->function; null: the first learning team's return
direction: max          # max or min: which way the objective is better
target: null            # stop when the objective reaches this
require_target: false   # exit with status 3 if it never does
infos: []               # numbers in the game's infos to log, as NAME, NAME:sum or NAME:last
callbacks: []           # module->Class of each class that hears of the tests
