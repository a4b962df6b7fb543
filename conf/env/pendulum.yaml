# Swing a pendulum up, with a continuous action.
defaults: [gymnasium, _self_]
id: Pendulum-v1
