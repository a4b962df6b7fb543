# A network that predicts the standardised difference between two observations.
defaults: [/base/model@_here_, _self_]
algorithm: runner.planning.dynamics->Network
