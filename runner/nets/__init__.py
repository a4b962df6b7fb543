"""Torch modules that the learners share."""
