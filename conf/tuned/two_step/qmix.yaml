epsilon: 1.0  # uniform exploration, as in the paper of QMIX
