# Always plays one action; where that is not legal, the first that is.
algorithm: runner.algorithms.scripted->Constant
action: null    # a number, or a member of the action space; null: the one nearest to zero
