defaults: [/tuned_flow/tag/ippo/train_test@_here_]
