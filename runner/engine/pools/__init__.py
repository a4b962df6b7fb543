"""Play with pools of frozen policies: listed players, matches, leagues and partners."""
