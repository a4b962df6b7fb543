# The keys of every learner's networks.
hidden: [64, 64]        # units in each layer, of actors and critics alike
activation: tanh        # tanh, relu, elu, gelu or silu
recurrent: false        # whether a GRU follows the layers, to remember earlier decisions
sequence: 16            # decisions that a recurrent network learns through at once
share: group            # of weights: team, group (agents of equal spaces) or none
agent_id: true          # whether shared networks are told which agent they act for
normalize: running      # of Boxes: running (statistics), bounds (to [-1, 1], if bounded) or none
bins: 0                 # points over which a bounded element of a Box is also spread; 0: none
image_side: 96          # pixels; of a longer side, only every second, third, ... is seen
network: null           # module->Class of your own layers, in place of the hidden ones
network_args: {}        # its keyword arguments
