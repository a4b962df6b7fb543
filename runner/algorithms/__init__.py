"""The built-in teams: learners and scripted ones."""
