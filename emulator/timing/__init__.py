"""Predicted time on the chip, from a run's instruction records."""

from tilemu.emulator.timing.banks import BankConflict
from tilemu.emulator.timing.bottleneck import Bottleneck
from tilemu.emulator.timing.constants import Constants
from tilemu.emulator.timing.estimate import Estimate
from tilemu.emulator.timing.lines import LineTime
from tilemu.emulator.timing.timeline import Span, Stall, Timeline

__all__ = ["BankConflict", "Bottleneck", "Constants", "Estimate", "LineTime", "Span", "Stall", "Timeline"]
