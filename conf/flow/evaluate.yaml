# One test, with no learning. If a team loads a run, that run's game is played unless env= is given.
loop: runner.flows.evaluate->Evaluate
envs: 16                # game copies
workers: 0              # processes that step the copies of an outside game; 0: the main one
actors: 0               # Ray actors that share the episodes; 0: no Ray
timeout: null           # seconds that one call of a team or the game may take
record: false           # whether the episodes are stored, under recording/
video: false            # whether an episode is filmed, under videos/
test_episodes: 100      # to play

objective: null         # TEAM/FIGURE, nash_conv or module->function; null: the first team's return
direction: auto         # which way the objective is better: max, min, or auto: min for nash_conv
target: null            # what the objective should reach
require_target: false   # exit with status 3 if it does not
infos: []               # numbers in the game's infos to log, as NAME, NAME:sum or NAME:last
callbacks: []           # module->Class of each class that hears of the test
