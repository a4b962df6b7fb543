"""Loops over the platform's tick, and the experiment that sets one up."""
