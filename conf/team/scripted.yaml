# The rule-based team that a game brings, as skirmish and courier do.
algorithm: runner.algorithms.scripted->Scripted
