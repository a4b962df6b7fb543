# Best responses to how often the others have played each member.
algorithm: runner.populations.solvers->FictitiousPlay
iterations: 20000   # for each table
