# An equilibrium of a zero-sum table of two teams, by linear programs.
algorithm: runner.populations.solvers->Nash
