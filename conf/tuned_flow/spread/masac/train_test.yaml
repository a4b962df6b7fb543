defaults: [/tuned_flow/spread/ddpg/train_test@_here_]
