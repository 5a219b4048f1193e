"""Chips, memory, instructions, the kernel language, checks and timing."""
