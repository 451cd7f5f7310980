"""What the commands tell the user, when they work and when they fail."""

from __future__ import annotations

import signal
from collections.abc import Iterator
from contextlib import contextmanager

from adele_ns.errors import AdeleError

ALLOCATION_FAILURES = ("can't allocate memory", "not enough memory", "out of memory")


def say(message: str) -> None:
    """Print a line as it is: nerfstudio's console would wrap paths and read their brackets as markup."""
    print(message, flush=True)


@contextmanager
def reported_failures(memory_advice: str = "Close other programs and try again.") -> Iterator[None]:
    """Turn what a user can act on into one message and a non-zero exit. Faults of ours keep their traceback."""
    try:
        yield
    except (AdeleError, OSError) as error:
        raise SystemExit(f"Error: {error}") from None
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not any(words in str(error) for words in ALLOCATION_FAILURES):
            raise
        raise SystemExit(f"Error: Out of memory. {memory_advice}") from None
    except KeyboardInterrupt:
        raise SystemExit(128 + signal.SIGINT) from None
