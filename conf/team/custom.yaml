# A class of your own. Add its parameters with a plus: +blue.distance=0.5.
algorithm: ???    # module->Class, module:Class or path/to/file.py:Class
