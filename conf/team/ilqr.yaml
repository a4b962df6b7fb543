# Iterative LQR: before each decision, it improves its plan by the model's derivatives.
defaults:
  - /base/planner@_here_
  - /dynamics@model: network
  - _self_
algorithm: runner.planning.ilqr->ILQR

derivatives: auto       # autograd, differences, or auto: autograd if the model is written in torch
iterations: 3           # for a decision, at most
tolerance: 1e-4         # it stops when one changes the cost by less than this share
damping: 1e-6           # added to the actions' curvature at first; it adapts to failures
starts: 16              # it starts from the best of this many plans: its last, and random ones
