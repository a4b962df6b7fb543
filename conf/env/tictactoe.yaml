# Red moves first.
defaults: [pettingzoo, _self_]
id: classic/tictactoe-v3
