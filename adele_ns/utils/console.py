"""What the commands tell the user, when they work and when they fail."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from adele_ns.errors import AdeleError

ALLOCATION_FAILURES = (
    "can't allocate memory",
    "not enough memory",
    "out of memory",  # also Triton, radfoam, and tinycudann through CUDA's runtime
    "ALLOC_FAILED",
    "CUDA_ERROR_OUT_OF_MEMORY",  # tinycudann through the driver
    "Cuda error: 2[",  # nvdiffrast gives only the number of cudaErrorMemoryAllocation
)
"""How libraries word the RuntimeError that they raise for lack of memory."""
MEMORY_ADVICE = (
    "Lower --pipeline.datamanager.max-megapixels or --pipeline.model.settings.grid.max-points, or take smaller "
    "batches with --pipeline.model.settings.mesh.views 1 --pipeline.model.settings.passes 4."
)


def say(message: str) -> None:
    """Print a line as it is: nerfstudio's console would wrap paths and read their brackets as markup."""
    print(message, flush=True)


def was_typed(option: str) -> bool:
    """Whether the command line has an option. A parsed default looks the same as a typed one."""
    return option.replace("_", "-") in (word.partition("=")[0].replace("_", "-") for word in sys.argv)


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
