# No logger, as by default. TensorBoard's events and metrics.jsonl are always written.
backend: null   # no class
