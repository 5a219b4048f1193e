"""Kernels in Python, as pyasc spells and translates them."""
