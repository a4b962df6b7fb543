# Nash for a zero-sum table of two teams, and else replicator dynamics.
defaults: [replicator, _self_]
algorithm: runner.populations.solvers->Auto
