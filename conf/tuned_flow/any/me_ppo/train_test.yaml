defaults: [/tuned_flow/any/mpc/train_test@_here_, _self_]
steps: 20000
