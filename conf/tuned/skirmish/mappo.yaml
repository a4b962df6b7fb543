defaults: [/tuned/skirmish/ippo@_here_]
