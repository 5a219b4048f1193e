"""JAX's threads do not survive a fork, so a child that calls into its parent's JAX waits for ever."""

import os
import sys

_lost = False


def jax_is_lost() -> bool:
    return _lost


def require_jax(purpose: str) -> None:
    if _lost:
        raise RuntimeError(
            f"{purpose} needs JAX, which would hang here: this process was forked after its parent had started JAX. "
            "Start processes afresh, as in ProcessPoolExecutor(mp_context=multiprocessing.get_context('spawn'))."
        )


def _after_fork() -> None:
    global _lost
    # JAX has no public way to ask. Should the private one go, having imported JAX counts as having started it.
    started = getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", True)
    _lost = "jax" in sys.modules and bool(started)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
