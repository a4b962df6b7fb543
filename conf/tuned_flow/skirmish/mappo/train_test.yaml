defaults: [/tuned_flow/skirmish/ippo/train_test@_here_]
