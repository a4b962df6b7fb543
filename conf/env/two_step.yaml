# Two agents take a safe branch that pays 7, or a risky one that pays 8 if they coordinate.
game: runner.games.two_step->TwoStep
