"""The connectivity of marching tetrahedra."""

from itertools import permutations

import numpy as np
from torch import Tensor

from adele_ns.kernels.backends import implementation


def _triangle_table() -> np.ndarray:
    """[16, 2, 3, 2] for each set of inside corners, up to two triangles of (inside, outside) edges; -1 for none."""
    table = np.full((16, 2, 3, 2), -1)
    for a, b, c, d in permutations(range(4)):
        if np.linalg.det(np.eye(4)[[a, b, c, d]]) > 0:
            table[1 << a, 0] = (a, b), (a, c), (a, d)
            table[15 - (1 << a), 0] = (b, a), (d, a), (c, a)
            table[1 << a | 1 << b] = ((a, c), (a, d), (b, d)), ((a, c), (b, d), (b, c))
    return table


TRIANGLES = _triangle_table()


def march(inside: Tensor, tets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The surface between the points marked inside [N] and the others, in positively oriented tetrahedra [T, 4].

    Returns, as int32: each vertex's edge [M, 2], inside end first; outward triangles [F, 3] in the order of their
    tetrahedra; and each triangle's tetrahedron [F].
    """
    return implementation("marching", tets.device).march(inside, tets)
