"""Runs a machine's instructions again, in random orders that its graph allows, with real scalar caches."""

import random

import numpy as np
from mutation.oracle.memory import State


def random_schedule(instructions, rng):
    """Start random instructions as early as they can be, which takes more of them out of order than a fair pick."""
    pending = {instruction.node.index: instruction for instruction in instructions}
    for wanted in rng.sample(instructions, len(instructions)):
        if wanted.node.index in pending:
            for index in [index for index in pending if wanted.node.forerunners >> index & 1]:
                yield pending.pop(index)
            yield pending.pop(wanted.node.index)


def depends_on_schedule(machine, tries):
    rng = random.Random(0)
    for _ in range(tries):
        state = State(machine.arguments, machine.roles, has_caches=True)
        with np.errstate(all="ignore"):
            for instruction in random_schedule(machine.instructions, rng):
                instruction.action(state, instruction)
        if state.result() != machine.state.result():
            return True
    return False
