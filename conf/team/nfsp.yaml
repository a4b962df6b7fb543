# Neural fictitious self-play: its policy is the average of the best responses that it has learned.
defaults: [dqn, _self_]
algorithm: runner.algorithms.nfsp->NFSP
test_mode: sample

anticipation: 0.1       # the share of the training episodes that the best response plays
reservoir: 1000000      # of its decisions, that are kept for the average to learn from
average_lr: {schedule: linear, start: 1e-3, end: 0.0, over: 1.0, unit: budget}  # Adam's step size
lr: 1e-3                # the response must keep up to the end
replay: 100000          # and forget how the others used to play
n_step: 1
epsilon: {start: 0.1, end: 0.01, over: 1.0}
