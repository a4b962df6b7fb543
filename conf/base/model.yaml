# The keys of every model.
# Where these are auto, a known model's own methods are taken, if it has them.
reward: auto            # network, local (agent by agent), quadratic, or module:function(x, u, next_x)
termination: auto       # network, or module:function(x, u, next_x)
propagation: mean       # mean, or random: a member, its noise, choices and endings are drawn
holdout: 0.1            # the share of the transitions that is kept to test it
error_steps: 5          # decisions ahead at which its second error is measured

hidden: [64, 64]        # units in each layer of its networks
activation: silu        # tanh, relu, elu, gelu or silu
lr: 5e-3                # Adam's step size at the start of a fit, in which it falls to 0
batch: 128              # transitions in an update, for each member
updates: 500            # in a fit, for each of its networks
