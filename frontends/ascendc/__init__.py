"""Ascend C in C++: the user's compiler builds it against thin headers, and a child process forwards its calls."""
