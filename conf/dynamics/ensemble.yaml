# Several networks, each of which predicts a Gaussian over that difference.
defaults: [/base/model@_here_, _self_]
algorithm: runner.planning.dynamics->Ensemble
propagation: random
members: 5              # networks, which are trained as one batched product
