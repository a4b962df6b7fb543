defaults: [/tuned_flow/speaker_listener/ippo/train_test@_here_]
