# Poker with six cards and two rounds.
defaults: [openspiel, _self_]
id: leduc_poker
