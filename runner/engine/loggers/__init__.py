"""Runs the logger that `logger=` names, such as W&B's, in a process of its own."""
