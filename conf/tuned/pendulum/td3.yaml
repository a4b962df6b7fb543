defaults: [/tuned/pendulum/ddpg@_here_, _self_]
updates_per_step: 0.25
tau: 0.02
