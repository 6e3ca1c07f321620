"""The stated limits, and the refusal of a job that would not fit in memory."""

from __future__ import annotations

import sys
from pathlib import Path

from pybridge.errors import LimitError

MAX_COLUMNS = 2_000  # in one model, each indicator of a factor counting as one
MAX_LEVELS = 500
MAX_CELLS = 20_000_000_000  # rows x columns x m
MAX_VISITS = 50
SMALLEST_GROUP = 5  # subjects behind a level or a mean shown: fewer could point to a patient
EXACT_INTEGERS = 2**53  # A double holds every whole number up to this.
_ALWAYS_FITS = 50e6  # bytes
_CGROUP_LIMIT = Path("/sys/fs/cgroup/memory.max")


def require_columns(count: int, rows: int) -> None:
    if count > MAX_COLUMNS:
        raise LimitError(
            f"The model has {count:,} columns, counting each factor level; the limit is "
            f"{MAX_COLUMNS:,}. It would need about {_size(8 * count * (3 * rows + 6 * count))} "
            "of memory. Name fewer columns."
        )


def require_room(job: str, needed: float, remedy: str, *, cells: int = 0) -> None:
    """Refuse a job of `needed` bytes and `cells` rows x columns x m, before any of it is done."""
    if cells > MAX_CELLS:
        raise LimitError(
            f"{job} is past the limit of {MAX_CELLS:,} for rows x columns x m, and would need "
            f"about {_size(needed)} of memory. {remedy}"
        )
    if needed > _ALWAYS_FITS and needed > (free := _free_memory()):
        raise LimitError(
            f"{job} would need about {_size(needed)} of memory, and {_size(free)} is free. {remedy}"
        )


def _free_memory() -> float:
    import psutil

    used = psutil.Process().memory_info()
    free = [psutil.virtual_memory().available]
    if sys.platform != "win32":
        import resource

        for limit, taken in ((resource.RLIMIT_AS, used.vms), (resource.RLIMIT_DATA, used.rss)):
            if (cap := resource.getrlimit(limit)[0]) != resource.RLIM_INFINITY:
                free.append(cap - taken)
    if _CGROUP_LIMIT.exists() and (text := _CGROUP_LIMIT.read_text().strip()).isdigit():
        free.append(int(text) - used.rss)
    return max(0, min(free))


def _size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.0f} MB"
