"""Steps for the calls in which the library does more than one instruction: flags, scalar work, or harm to a source."""

from tilemu.emulator.checks.ub_races import Access
from tilemu.emulator.machine.core import Core
from tilemu.emulator.machine.flags import first_flag
from tilemu.emulator.machine.steps import Step
from tilemu.emulator.records import Instruction, S, ScalarOp, V

_V_S = first_flag(V, S)


class ClobberingStep(Step):
    __slots__ = ()

    def issue(self, core: Core, offset: int) -> None:
        Step.issue(self, core, offset)
        if self.record.clobbers:
            core.suspects.note_clobbered(self.record)


class RelayedStep(ClobberingStep):
    """The vector pipe and the scalar pipe each do a part, with flags between them."""

    __slots__ = ("leads", "releases", "stores")

    def __init__(self, core: Core, record: Instruction, computes: bool) -> None:
        super().__init__(core, record, computes)
        assert record.relay is not None
        stores, releases, self.leads = record.relay
        self.releases = [first_flag(S, pipe) for pipe in releases]
        self.stores = tuple([Access(each.buffer, each.address, each.footprint, True, record.site) for each in stores])
        stored = [(each.address, each.footprint) for each in stores]
        self.accesses = tuple([each for each in self.accesses if (each.address, each.footprint) not in stored])

    def issue(self, core: Core, offset: int) -> None:
        if not core.flags.has_pipe:
            core.flags.report_missing_pipe(self.record.op.name)
        if not self.leads:
            Step.issue(self, core, offset)
            core.flags.pair(_V_S)
            if not isinstance(self, AccumulatingStep):  # whose result is in a register
                core.trace(ScalarOp.UB_LOAD)
        core.races.check(self.stores, S, core.step())
        core.trace(ScalarOp.UB_STORE)
        for event in self.releases:
            core.flags.pair(event)
        if self.leads:
            ClobberingStep.issue(self, core, offset)


class AccumulatingStep(RelayedStep):
    """Its result also stays in a register, for `get_acc_val`."""

    __slots__ = ()

    def issue(self, core: Core, offset: int) -> None:
        RelayedStep.issue(self, core, offset)
        ub, result = core.ub, self.record.writes[0]
        where = slice(result.address, result.address + result.footprint.hi)
        core.results["reduce_sum"] = None if any(ub.undefined.bytes[where]) else (bytes(ub.memory[where]), result)


def library_step(core: Core, record: Instruction, computes: bool) -> Step:
    if record.relay is None:
        return ClobberingStep(core, record, computes)
    accumulates = record.op.name == "reduce_sum" and record.counted
    return (AccumulatingStep if accumulates else RelayedStep)(core, record, computes)
