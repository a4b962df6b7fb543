# A game of OpenSpiel.
game: runner.games.openspiel->open_spiel
id: ???         # its short name, such as leduc_poker
args: {}        # its parameters
observe: auto   # the tensor that players see: information_state or observation; auto: the first it has
tree_nodes: 50000  # a game with no more nodes is played from arrays, and has a NashConv; 0: none is
