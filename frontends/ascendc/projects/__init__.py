"""Operator projects: a definition, shape inference and a tiling function in op_host/, and a kernel in op_kernel/."""
