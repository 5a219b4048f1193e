"""The vendor's high-level APIs. Each call is one instruction record, which carries the sequence it stands for."""
