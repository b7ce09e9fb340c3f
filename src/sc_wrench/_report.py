"""How the package talks to its user: log lines, warnings, progress and names in messages."""

from __future__ import annotations

import logging
import sys
import threading
import time
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from tqdm import tqdm

T = TypeVar("T")

QUIET_SECONDS = 3.0
# A pass that ends within the delay was only waiting for the compiler. Few updates keep a batch job's log short.
BAR: dict[str, Any] = {"delay": 1.0, "mininterval": 1.0, "leave": False}
_SOURCE_FOLDER = str(Path(__file__).parent)


class Bar(tqdm):
    """A progress bar without tqdm's monitor thread, and without its process lock, which fixes the start method."""

    monitor_interval = 0


Bar.set_lock(threading.RLock())


def info(message: str) -> None:
    """Log through scanpy, and so at its verbosity, unless nobody has paid the seconds that importing it takes."""
    logger = sys.modules.get("scanpy.logging") or logging.getLogger("sc_wrench")
    logger.info(message)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn, pointing at the caller's own line."""
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_SOURCE_FOLDER):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def some(names: Any, most: int = 5) -> str:
    """Quote the first few names and count the rest."""
    shown = ", ".join(repr(str(name)) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def counted(number: int, noun: str) -> str:
    """Write a number with its noun: "1 cell", "2,700 cells"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Any) -> str:
    """Count and quote some rows of a table, which may be of either kind."""
    return f"{len(names):,} {'cell or sample' if len(names) == 1 else 'cells or samples'} ({some(names)})"


def progress(steps: Iterable[T], total: int, description: str, started: float) -> Iterator[T]:
    """Yield the steps, with a bar once the run that `started` (by `time.monotonic`) is no longer quick."""
    remaining = iter(steps)
    for done, step in enumerate(remaining, start=1):
        yield step
        if done < total and time.monotonic() - started > QUIET_SECONDS:
            yield from Bar(remaining, desc=description, total=total, initial=done, **BAR)
