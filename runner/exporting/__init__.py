"""Stored policies as ONNX models: what `marl-export` traces, describes and checks."""
