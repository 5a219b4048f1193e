"""Tile functions, the high-level `adv` APIs, operators, dispatch and the JAX engine."""
