defaults: [/tuned/tag/ippo@_here_]
