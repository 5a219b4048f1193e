"""The library's rows of the call table."""

from tilemu.emulator.table import calls_in
from tilemu.kernels.adv import elementwise, rmsnorm, softmax, sorting

LIBRARY = calls_in(elementwise, rmsnorm, softmax, sorting)
