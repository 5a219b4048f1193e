"""What each instruction computes, for which types, at what cost."""
