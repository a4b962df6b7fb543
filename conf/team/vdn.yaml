# Q-learning of the team's mean reward, as the sum of its agents' values.
defaults: [dqn, _self_]
mixer: vdn
