"""Decoders: each turns the arguments of one form of a call into instruction records."""
