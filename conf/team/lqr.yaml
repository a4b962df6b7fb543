# The linear-quadratic regulator over a finite horizon. A model that is not linear is linearised.
defaults:
  - /base/planner@_here_
  - /dynamics@model: linear
  - _self_
algorithm: runner.planning.lqr->LQR
horizon: 100

derivatives: auto       # autograd, differences, or auto: autograd if the model is written in torch
around: null            # the joint observation at which the model is linearised; null: zeros
