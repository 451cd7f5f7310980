"""How work is divided among programs."""

import os

BLOCK = 4096 if os.environ.get("TRITON_INTERPRET") == "1" else 128
"""Items a program. The interpreter runs programs one by one in Python, and wants few."""


def blocks(count: int) -> int:
    return -(-count // BLOCK)
