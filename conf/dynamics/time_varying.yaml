# Linear dynamics for each time of an episode, with a Gaussian mixture over all times as the prior.
defaults: [/base/model@_here_, _self_]
algorithm: runner.planning.time_varying->TimeVarying
times: 100              # decisions that have matrices of their own; later ones share the last
clusters: 8             # Gaussians in the mixture
strength: 2.0           # transitions that the prior counts for, at each time
