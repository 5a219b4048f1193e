"""The faults that the program's own runtime finds: each reason that Fail gives, as (kind, summary, cure)."""

_REASONS = {
    "pointer": (
        "crash",
        "touches the address {}, which is not in its memory (a segmentation fault)",
        "Check the pointer, and the index into any array here.",
    ),
    "device pointer": (
        "crash",
        "reaches device memory through a pointer (a segmentation fault)",
        "Copy the data with aclrtMemcpy.",
    ),
    "unseen store": ("crash", "lets a call write device memory by itself", "Store to a local variable, and copy that."),
    "smashed": ("crash", "has written past a local array of this function", "Check the indices and the sizes."),
    "stack": ("crash", "runs out of stack", "End the recursion, or make the local arrays smaller."),
    "division": ("crash", "divides an integer by zero", "Test the divisor first."),
    "assert": ("crash", "fails the assertion {}", ""),
    "trap": ("crash", "calls Trap()", ""),
    "abort": (
        "crash",
        "stops with the signal '{}'",
        "An exception may be uncaught, or a function may lack its return.",
    ),
    "exit": ("crash", "ends its process, with status {}, some time after this call", "Return from the kernel instead."),
    "endless loop": (
        "sync",
        "is still in this loop after the budget of {}",
        "End the loop, or raise the limit with tilemu.capture(budget=...).",
    ),
    "no pipe": ("lifetime", "calls GetTPipePtr(), but has no TPipe", "Declare a TPipe first."),
    "outside a kernel": (
        "crash",
        "makes a call that only a kernel can",
        "Launch it: kernel<<<blocks, 0, stream>>>(...).",
    ),
}


def describe(reason: str, detail: str) -> tuple[str, str, str]:
    kind, summary, cure = _REASONS[reason]
    return kind, summary.format(detail), cure
