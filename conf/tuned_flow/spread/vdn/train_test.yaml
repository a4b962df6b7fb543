defaults: [/tuned_flow/spread/qmix/train_test@_here_]
