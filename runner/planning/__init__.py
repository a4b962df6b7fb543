"""Models of a team's world, and the teams that plan or learn with one."""
