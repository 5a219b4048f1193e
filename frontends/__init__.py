"""The languages that kernels are written in. Each hands sites and plain arguments to the emulator."""
