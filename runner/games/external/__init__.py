"""The game of `env=external`, whose copies are played by simulators in other processes."""
