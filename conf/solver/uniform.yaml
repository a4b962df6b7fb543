# Every member equally often.
algorithm: runner.populations.solvers->Uniform
