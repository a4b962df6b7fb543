"""The built-in config tree, installed as `runner.conf`."""
