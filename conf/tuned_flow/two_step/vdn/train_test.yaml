defaults: [/tuned_flow/two_step/qmix/train_test@_here_]
