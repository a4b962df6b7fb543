# A batched game of your own. Add its parameters with a plus: +env.size=9.
game: ???    # module->Class, module:Class or path/to/file.py:Class
