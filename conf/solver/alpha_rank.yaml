# Where evolution spends its time, with a population for each team.
algorithm: runner.populations.solvers->AlphaRank
alpha: 10.0     # selection pressure, for each unit of payoff
size: 50        # of each population
