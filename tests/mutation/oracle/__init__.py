"""A slow judge of kernels, with its own language, memory and ordering. It imports nothing from tilemu."""
