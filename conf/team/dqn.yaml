# Double Q-learning from replay, for discrete actions. Each agent learns from its own rewards.
defaults:
  - /base/replay@_here_
  - /schedule@epsilon: linear
  - _self_
algorithm: runner.algorithms.q_learning->QLearning

mixer: none             # none, or how the agents' values make the team's: vdn or qmix
mixer_width: 32         # units in the layer of qmix that mixes
mixer_hidden: [64]      # units in the layers that make its weights from the state
double: true            # whether the online network picks the action that the target one values
duelling: true          # whether a value is the state's plus the action's advantage
target_every: 100
tau: 1.0

exploration: epsilon    # epsilon or boltzmann
temperature: 0.1        # boltzmann draws from the softmax of the values over this
epsilon:                # chance of a random action
  start: 1.0
  end: 0.05
  over: 0.2
