"""Readers of instruction records that find faults."""
