"""Point clouds: sampling a surface evenly, as DTU's evaluation does it, and distances and normals."""

import numpy as np
from scipy.spatial import KDTree

from adele_ns.errors import AdeleError
from adele_ns.kernels.cpu.jit import exact

MOST_POINTS = 150_000_000


def lattice_points(vertices: np.ndarray, faces: np.ndarray, spacing: float) -> np.ndarray:
    """[N, 3] the faces' vertices, and on each face a lattice along two edges with a point per `spacing` squared."""
    corners = np.asarray(vertices)[faces]
    edges = corners[:, 1:] - corners[:, :1]
    lengths = np.linalg.norm(edges, axis=-1)
    cells = np.linalg.norm(np.cross(edges[:, 0], edges[:, 1]), axis=-1) / spacing**2
    if cells.sum() / 2 > MOST_POINTS:
        raise AdeleError("The mesh is far too large for this protocol: is it in the frame and units of the poses?")
    steps = np.floor(np.sqrt(cells[:, None] * lengths / np.maximum(lengths[:, ::-1], 1e-300))).astype(np.int64)
    return np.vstack([vertices[np.unique(faces)], _fill(corners, steps)])


def thinned(points: np.ndarray, spacing: float) -> np.ndarray:
    """Points taken in a seeded random order, each dropped if one already taken is within `spacing`."""
    points = points[np.random.default_rng(0).permutation(len(points))]
    pairs = KDTree(points, balanced_tree=False).query_pairs(spacing, output_type="ndarray")
    return points[_survivors(pairs[pairs[:, 0].argsort()], len(points))]


def cloud_distances(points: np.ndarray, cloud: np.ndarray, limit: float = np.inf) -> np.ndarray:
    """[N] from each point to the nearest in the cloud; infinite beyond `limit`, which speeds the search."""
    return KDTree(cloud, balanced_tree=False).query(points, distance_upper_bound=limit, workers=-1)[0]


def cloud_normals(points: np.ndarray, cloud: np.ndarray) -> np.ndarray:
    """[N, 3] normals, of either sign, of the planes that fit the cloud's 16 points nearest to each point."""
    ranks = np.arange(min(16, len(cloud))) + 1
    near = cloud[KDTree(cloud, balanced_tree=False).query(points, ranks, workers=-1)[1]]
    near -= near.mean(1, keepdims=True)
    return np.linalg.eigh(near.transpose(0, 2, 1) @ near)[1][..., 0]


@exact
def _fill(corners: np.ndarray, steps: np.ndarray) -> np.ndarray:
    points, count = np.empty(((steps[:, 0] * steps[:, 1]).sum() // 2, 3)), 0
    for face in range(len(corners)):
        a, b, c = corners[face]
        rows, columns = steps[face]
        for row in range(rows if columns else 0):
            for column in range(columns):
                if (2 * row + 1) * columns + (2 * column + 1) * rows >= 2 * rows * columns:
                    break
                u, v = (row + 0.5) / rows, (column + 0.5) / columns
                for axis in range(3):
                    points[count, axis] = a[axis] + u * (b[axis] - a[axis]) + v * (c[axis] - a[axis])
                count += 1
    return points[:count]


@exact
def _survivors(pairs: np.ndarray, count: int) -> np.ndarray:
    """Pairs (earlier, later) are sorted by the earlier, whose fate is therefore settled when its turn comes."""
    kept = np.ones(count, np.bool_)
    for earlier, later in pairs:
        if kept[earlier]:
            kept[later] = False
    return kept
