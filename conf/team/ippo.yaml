# PPO with a critic that sees the agent's own observation.
defaults: [/base/network@_here_, _self_]
algorithm: runner.algorithms.ppo->PPO
critic: local           # local, or central: it also sees the game's state

lr: {schedule: linear, start: 1.5e-3, end: 1e-4, over: 1.0, unit: budget}  # Adam's step size
gamma: 0.99             # discount
discount_per: decision  # decision: gamma for each own move; tick: for each tick of the game
max_grad_norm: 0.5      # gradients are clipped to this length; 0: not at all

rollout: 128            # ticks per update
epochs: 4               # passes over a rollout
minibatches: 4          # steps in a pass
gae_lambda: 0.95        # from 0, one-step errors, to 1, whole returns
clip: 0.2               # how far the ratio of probabilities may move from 1; null: any way
kl_target: null         # the KL divergence of an update, which a penalty adapts to; null: none
entropy: 0.01           # weight of the entropy bonus
proximity: 0.0          # weight of the KL divergence from the policy that made the rollout
distribution: gaussian  # of continuous actions: gaussian, or beta where they are bounded
initial_std: 0.6        # of a Gaussian action, in half-widths of its range
normalize_values: true  # whether the critic's targets are standardised by running statistics
normalize_advantages: true  # by each rollout's own spread; false: in the units of those targets
