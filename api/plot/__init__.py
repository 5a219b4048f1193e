"""Pictures of the UB, of a tiling, of the pipes over time, and of a sweep. Each returns a matplotlib figure."""

from tilemu.plot.pipes import timeline
from tilemu.plot.sweeps import heat_map, overview, time_against_ub
from tilemu.plot.tensor import tiles
from tilemu.plot.ub import ub_map

__all__ = ["heat_map", "overview", "tiles", "time_against_ub", "timeline", "ub_map"]
