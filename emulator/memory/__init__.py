"""The memories of a core and of the card, and which of their bytes an operand touches."""
