"""The cores of a launch, and how they carry out instruction records."""
