# Robots race, turn by turn, to bring numbered parcels to their bays.
game: runner.games.courier->Courier
colours: 2        # teams, up to 4
robots: 1         # of each colour
size: 7           # cells on a side
parcels: 3        # on the grid at a time
deliveries: 3     # that win
battery: 0        # moves on one charge; 0: no need to recharge
rounds: 100       # turns of each robot until it is a draw
max_steps: null   # it ends by itself
