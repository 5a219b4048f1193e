"""What runs an operator: JAX, the emulator or the AI CPU."""
