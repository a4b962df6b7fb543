defaults: [/tuned/speaker_listener/ippo@_here_]
