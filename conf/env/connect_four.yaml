# Red moves first.
defaults: [pettingzoo, _self_]
id: classic/connect_four-v3
