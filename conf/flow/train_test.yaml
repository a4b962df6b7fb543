# All teams train against each other, and are tested now and then.
defaults: [/base/training@_here_, _self_]
loop: runner.flows.train_test->TrainTest
record: false           # whether the training episodes are stored, under recording/
