# All teams train against each other, and are tested now and then.
defaults: [/base/training@_here_, _self_]
loop: runner.flows.train_test->train_test
record: false           # whether the training episodes are stored, under recording/

# With actors. A round is one fragment of every copy.
mode: sync              # sync waits for all actors, and repeats exactly; async waits for none
fragment: auto          # ticks that an actor sends at once; auto: PPO's rollout, or else 32
queue: 2                # async: fragments that an actor may be at work on or have waiting
max_lag: 4.0            # async: rounds that may pass before a fragment is in; if more, it is dropped
epsilon_spread: 3.0     # async: actors raise epsilon to powers from 1 to this much more
