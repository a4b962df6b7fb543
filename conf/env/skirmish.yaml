# Teams fight in a shrinking arena, and are ranked by their survivors.
game: runner.games.skirmish->Skirmish
sides: 2          # teams
agents: 5         # in each team, up to 50
health: 8         # hits that an agent can take
ticks: auto       # until the arena has shrunk and the game ends; auto: 99 for 5v5, more for more
pooled: 0.8       # share of the pay for hits that a team splits; at 0, allies race for them
max_steps: null   # it ends by itself
