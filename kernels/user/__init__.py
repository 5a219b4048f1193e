"""`tilemu.tiled`: a user's `jax.numpy` function as an operator."""
