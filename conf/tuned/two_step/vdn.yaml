defaults: [/tuned/two_step/qmix@_here_]
