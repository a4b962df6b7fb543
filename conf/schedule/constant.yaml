# One value throughout. A plain number does the same, but is not logged.
schedule: constant
value: ???      # the value
