# Deterministic policy gradients from replay. Discrete actions go through Gumbel-softmax.
defaults: [/base/critics@_here_, _self_]
algorithm: runner.algorithms.ddpg->DDPG

exploration: gaussian   # noise on continuous actions: gaussian, uniform or ou (Ornstein-Uhlenbeck)
noise: 0.2              # its spread, or a uniform one's reach, in half-widths of the range
noise_decay: 0.15       # the share of ou noise that fades with each decision
epsilon: 0.05           # chance of a uniformly random discrete action
target_noise: 0.0       # spread of the noise on the actions in targets, in half-widths
target_noise_clip: 0.5  # the most that it may be
output_penalty: 0.01    # weight of the actor's squared outputs, which keeps them from saturating
