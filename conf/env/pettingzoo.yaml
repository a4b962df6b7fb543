# A PettingZoo game, parallel or turn-based.
game: runner.games.pettingzoo->PettingZoo
id: ???     # a registry id (classic/tictactoe-v3), a module (mpe2.simple_tag_v4) or module:callable
args: {}    # the game's keyword arguments
