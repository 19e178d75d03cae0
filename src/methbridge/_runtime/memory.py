"""The process's memory. Work that needs a whole matrix says so first, and does not start if it cannot fit."""

import ctypes
from pathlib import Path

import psutil

from methbridge._runtime.errors import InputError, is_quiet
from methbridge._runtime.progress import announce

_WORTH_TELLING = 2**30


def require_memory(task: str, shape: tuple[int, ...], copies: float) -> None:
    """`copies` is the task's peak in matrices of doubles, over Python and R together."""
    needed, available = 8 * copies * shape[0] * shape[1], available_memory()
    told = (
        f"{task} needs all {shape[0]:,} samples by {shape[1]:,} sites at once, in about {needed / 1e9:.3g} GB"
    )
    if needed > available:
        raise InputError(
            f"{told} of memory, and {available / 1e9:.3g} GB are available. Filter the sites first, or use a "
            "native method, which works in blocks."
        )
    if needed > _WORTH_TELLING and not is_quiet():
        announce(f"{told} of memory.")


def available_memory() -> int:
    """What the machine has free, within the limit of a container or a batch job."""
    membership, limits = Path("/proc/self/cgroup"), [psutil.virtual_memory().available]
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, group = line.split(":", 2)
        for folder in (Path(group), *Path(group).parents):
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            file = Path("/sys/fs/cgroup", controllers, *folder.parts[1:], name)
            if file.exists() and (limit := file.read_text().strip()).isdigit():
                limits.append(int(limit) - psutil.Process().memory_info().rss)
    return min(limits)


def release_freed_memory() -> None:
    """glibc and Arrow keep what has been freed for later, which on millions of sites is a gigabyte."""
    import pyarrow

    pyarrow.default_memory_pool().release_unused()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
