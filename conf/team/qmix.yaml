# Q-learning of the team's mean reward, as a mix of its agents' values that depends on the state.
defaults: [dqn, _self_]
mixer: qmix
