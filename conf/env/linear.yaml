# Each agent steers next x = A x + B u toward 0, at the cost x Q x + u R u. Here, a cart on a rail.
game: runner.games.linear->Linear
agents: 1           # each with an x and a u of its own
A: [[1.0, 0.1], [0.0, 1.0]]   # a list of rows, as the next three are
B: [[0.005], [0.1]]           # a column for each element of u
Q: [[1.0, 0.0], [0.0, 0.1]]   # the cost of x
R: [[0.1]]                    # the cost of u
coupling: 0.05      # the share of the way to the agents' mean x that each also moves in a tick
noise: 0.0          # spread of the noise on each element of x
limit: null         # of the size of each element of u; null: none
max_steps: 50       # ticks in an episode
