# Soft actor-critic, for continuous and discrete actions.
defaults: [/base/critics@_here_, _self_]
algorithm: runner.algorithms.sac->SAC
critics: 2

temperature: 0.1        # weight of the entropy, against the reward; where tuning starts
tune_temperature: true  # whether it is tuned until the entropy is as below
discrete_entropy: 0.4   # as a share of that of uniformly random legal choices
continuous_entropy: -1.0  # in nats, for each element
