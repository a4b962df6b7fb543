defaults: [/tuned_flow/courier/ippo/train_test@_here_]
