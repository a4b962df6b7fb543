defaults: [/tuned/spread/ddpg@_here_]
