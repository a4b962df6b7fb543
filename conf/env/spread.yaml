# One team covers landmarks without bumping. A twin of mpe2's simple_spread_v4.
game: runner.games.spread->Spread
agents: 3           # and as many landmarks
continuous: false   # whether an action blends the five moves, rather than picks one
local_ratio: 0.5    # weight of own collisions, against the distance to the landmarks
max_steps: 25       # ticks in an episode
