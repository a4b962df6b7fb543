# A Gymnasium environment.
game: runner.games.gymnasium->Gymnasium
id: ???     # a registry id (CartPole-v1), module:id or module:callable
args: {}    # the environment's keyword arguments
