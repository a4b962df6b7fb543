defaults: [/tuned/courier/ippo@_here_]
