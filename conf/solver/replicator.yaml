# The time average of projected replicator dynamics.
algorithm: runner.populations.solvers->Replicator
iterations: 20000   # for each table
step: 0.02      # of time, with payoffs in units of their range
floor: 1e-4     # the share that is always spread over all members
