"""Trying every point, here or on an executor, with a progress bar, until the end or Ctrl-C."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import Generic, Protocol, TypeVar

from tqdm import tqdm

from tilemu.explorer.shipping import pack, unpack

_IN_FLIGHT = 256  # batches; enough to keep a cluster busy
_LONGEST_BATCH = 20  # points; a batch that has begun runs on after Ctrl-C

Point = TypeVar("Point")
Outcome = TypeVar("Outcome")
_Item = TypeVar("_Item", covariant=True)


class Points(Protocol[_Item]):
    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[_Item]: ...


def try_all(
    attempt: Callable[[Point], Outcome], points: Points[Point], executor: Executor | None, progress: bool, unit: str
) -> list[Outcome]:
    """The outcomes in the order of the points. There are fewer than points only after Ctrl-C."""
    if not (executor is None or isinstance(executor, Executor)):
        raise TypeError(f"executor must be a concurrent.futures executor (Dask: client.get_executor()), not {executor}")
    with tqdm(total=len(points), unit=unit, delay=1, leave=False, disable=not progress) as bar:
        if executor is None:
            return _Task(attempt)(points, bar.update)
        return _spread(_Task(attempt), points, executor, bar.update)


class _Task(Generic[Point, Outcome]):
    """Tries some points. It is packed once, and only if an executor sends it out of the process."""

    def __init__(self, attempt: Callable[[Point], Outcome]) -> None:
        self.attempt = attempt

    def __call__(self, points: Iterable[Point], advance: Callable[[], object] = int) -> list[Outcome]:
        outcomes = []
        with suppress(KeyboardInterrupt):
            for point in points:
                outcomes.append(self.attempt(point))
                advance()
        return outcomes

    @cached_property
    def _packed(self) -> tuple[bytes, bool]:
        return pack(self.attempt)

    def __getstate__(self) -> tuple[bytes, bool]:
        return self._packed

    def __setstate__(self, packed: tuple[bytes, bool]) -> None:
        self.attempt = unpack(*packed)


def _spread(
    task: _Task[Point, Outcome], points: Points[Point], executor: Executor, advance: Callable[[int], object]
) -> list[Outcome]:
    futures: list[Future[list[Outcome]]] = []
    pending: dict[Future[list[Outcome]], int] = {}  # with the size of each batch
    batches = _batches(points)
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


def _batches(points: Points[Point]) -> Iterator[list[Point]]:
    left, size = iter(points), min(-(-len(points) // _IN_FLIGHT), _LONGEST_BATCH)
    while batch := list(islice(left, size)):
        yield batch
