"""Trying every point, here or on an executor, with a progress bar, until the end or Ctrl-C."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import suppress
from functools import cached_property
from itertools import islice

from tqdm import tqdm

from tilemu.explorer.shipping import pack, unpack
from tilemu.explorer.space import Point, Space
from tilemu.explorer.subject import Outcome, Subject

_IN_FLIGHT = 256  # batches; enough to keep a cluster busy
_LONGEST_BATCH = 20  # points; a batch that has begun runs on after Ctrl-C


def try_all(subject: Subject, space: Space, executor: Executor | None, progress: bool) -> list[Outcome]:
    """The outcomes in the order of the space. There are fewer than points only after Ctrl-C."""
    with tqdm(total=len(space), unit="tiling", delay=1, leave=False, disable=not progress) as bar:
        if executor is None:
            return _Task(subject)(space, bar.update)
        return _spread(_Task(subject), space, executor, bar.update)


class _Task:
    """Tries some points. It is packed once, and only if an executor sends it out of the process."""

    def __init__(self, subject: Subject) -> None:
        self.subject = subject

    def __call__(self, points: Iterable[Point], advance: Callable[[], object] = int) -> list[Outcome]:
        outcomes = []
        with suppress(KeyboardInterrupt):
            for point in points:
                outcomes.append(self.subject.predict(point))
                advance()
        return outcomes

    @cached_property
    def _packed(self) -> tuple[bytes, bool]:
        return pack(self.subject)

    def __getstate__(self) -> tuple[bytes, bool]:
        return self._packed

    def __setstate__(self, packed: tuple[bytes, bool]) -> None:
        self.subject = unpack(*packed)


def _spread(task: _Task, space: Space, executor: Executor, advance: Callable[[int], object]) -> list[Outcome]:
    futures: list[Future[list[Outcome]]] = []
    pending: dict[Future[list[Outcome]], int] = {}  # with the size of each batch
    batches = _batches(space)
    try:
        while True:
            for batch in islice(batches, _IN_FLIGHT - len(pending)):
                futures.append(executor.submit(task, batch))
                pending[futures[-1]] = len(batch)
            if not pending:
                break
            for future in wait(pending, return_when=FIRST_COMPLETED).done:
                if len(future.result()) < pending.pop(future):
                    raise KeyboardInterrupt  # it reached the worker first
                advance(len(future.result()))
    except KeyboardInterrupt:
        pass
    finally:
        for future in reversed(futures):
            future.cancel()
    finished = (future for future in futures if future.done() and not future.cancelled() and not future.exception())
    return [outcome for future in finished for outcome in future.result()]


def _batches(space: Space) -> Iterator[list[Point]]:
    points, size = iter(space), min(-(-len(space) // _IN_FLIGHT), _LONGEST_BATCH)
    while batch := list(islice(points, size)):
        yield batch
