defaults: [/tuned_flow/pendulum/ddpg/train_test@_here_, _self_]
steps: 20000
