"""What ticks are turned into: decisions, rollouts, replay and episode figures."""
