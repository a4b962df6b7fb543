"""Many frozen policies: mixtures, payoff tables, meta-solvers, ratings and exploitability."""
