# Double Q-learning from replay, for discrete actions. Each agent learns from its own rewards.
defaults:
  - /schedule@epsilon: linear
  - _self_

algorithm: runner.algorithms.q_learning->QLearning

hidden: [64, 64]        # units in each layer
activation: relu        # tanh, relu, elu, gelu or silu
share: group            # group: agents of equal spaces share weights; none: each has its own
agent_id: true          # whether shared networks are told which agent they act for
normalize: true         # whether observations are standardised by running statistics

lr: {schedule: linear, start: 1e-3, end: 0.0, over: 1.0, unit: budget}  # Adam's step size
gamma: 0.99             # discount
discount_per: decision  # decision: gamma for each own move; tick: for each tick of the game
max_grad_norm: 10       # gradients are clipped to this length; 0: not at all

epsilon:                # chance of a random action while exploring
  start: 1.0
  end: 0.05
  over: 0.2
double: true            # whether the online network picks the action that the target one values
duelling: true          # whether a value is the state's plus the action's advantage
n_step: 5               # decisions whose rewards a target adds up before it bootstraps
replay: 1000000         # decisions that are kept for each group
warmup: 1000            # decisions before the first update
batch: 128              # decisions in an update
updates_per_step: 0.125 # whatever the number of game copies
target_every: 100       # updates between refreshes of the target network
