"""The Ascend C programming model: tensors, queues, allocators, registers and synchronisation."""
