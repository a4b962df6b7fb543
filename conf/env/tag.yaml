# Red chases, blue flees. A twin of mpe2's simple_tag_v4.
game: runner.games.tag->Tag
chasers: 3          # agents of red
prey: 1             # agents of blue
obstacles: 2        # discs that stand in the way
continuous: false   # whether an action blends the five moves, rather than picks one
max_steps: 25       # ticks in an episode
