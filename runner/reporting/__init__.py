"""What the user sees: the terminal and TensorBoard."""
