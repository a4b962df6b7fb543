defaults: [/tuned/spread/qmix@_here_]
