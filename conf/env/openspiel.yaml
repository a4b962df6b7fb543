# A game of OpenSpiel.
game: runner.games.openspiel->OpenSpiel
id: ???         # its short name, such as leduc_poker
args: {}        # its parameters
observe: auto   # the tensor that players see: information_state or observation; auto: the first it has
