defaults: [/tuned_flow/any/mpc/train_test@_here_]
