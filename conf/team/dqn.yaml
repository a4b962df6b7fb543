# Double Q-learning from replay, for discrete actions. Each agent learns from its own rewards.
defaults:
  - /schedule@epsilon: linear
  - _self_

algorithm: runner.algorithms.q_learning->QLearning

hidden: [64, 64]        # units in each layer
activation: relu        # tanh, relu, elu, gelu or silu
recurrent: false        # whether a GRU follows the layers, to remember earlier decisions
sequence: 16            # decisions that a recurrent network learns through at once
share: group            # of weights: team, group (agents of equal spaces) or none
agent_id: true          # whether shared networks are told which agent they act for
normalize: running      # of Boxes: running (statistics), bounds (to [-1, 1], if bounded) or none
image_side: 96          # pixels; of a longer side, only every second, third, ... is seen
network: null           # module->Class of your own layers, in place of the hidden ones
network_args: {}        # its keyword arguments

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
replay: auto            # decisions kept for each group; auto: a million, within 2 GB
warmup: 1000            # decisions before the first update
batch: 128              # decisions in an update
updates_per_step: 0.125 # whatever the number of game copies
target_every: 100       # updates between refreshes of the target network
