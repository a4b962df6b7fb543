"""Built-in games, and adapters that batch outside ones."""
