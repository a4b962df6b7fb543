# Model-predictive control: before each decision, it tries many sequences of actions in its model.
defaults:
  - /base/planner@_here_
  - /dynamics@model: network
  - _self_
algorithm: runner.planning.mpc->MPC
random_share: 0.25

method: cem             # cem, the cross-entropy method, or shooting: one round of random sequences
candidates: 64          # sequences in a round, for each game copy
iterations: 3           # rounds of cem
elites: 8               # the best sequences, around which cem draws the next round
initial_std: 0.7        # of Box actions in cem's first round, in half-widths
smoothing: 0.7          # how much of its draw a sequence keeps from one decision to the next
