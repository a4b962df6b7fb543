# All teams train against each other, and are tested at intervals.
defaults: [/base/training@_here_, _self_]
loop: runner.flows.train_test->train_test
stages: []              # a curriculum: each has keys of env or of opponents, and a budget or a target
record: false           # whether the training episodes are stored, under recording/
partners: []            # frozen teammates, listed like a tournament's players; each episode draws one
learner_seats: 1        # agents that a learner plays beside a partner; each episode draws which

# These apply with Ray actors. A round is one fragment of every environment copy.
mode: sync              # sync waits for all actors, and is reproducible; async waits for none
fragment: auto          # ticks that an actor sends at once; auto: the team's rollout length, or else 32
queue: 2                # async: fragments that an actor may have in progress or waiting
max_lag: 4.0            # async: a fragment that arrives more than this many rounds late is dropped
epsilon_spread: 3.0     # async: the actors raise epsilon to powers from 1 to 1 + this (as in Ape-X)
