# Balance a pole for 500 steps.
defaults: [gymnasium, _self_]
id: CartPole-v1
