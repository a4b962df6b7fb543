# Poker with three cards and one round.
defaults: [openspiel, _self_]
id: kuhn_poker
