# A subclass of runner.Logger of your own. Add its parameters with a plus: +logger.file=points.csv.
backend: ???   # module->Class, module:Class or path/to/file.py:Class
timeout: 60    # seconds that one call may take, and that the run waits for the logger at its end
