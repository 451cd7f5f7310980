"""Finding the grid points that plug narrow tunnels.

The solid is grown, which closes them, and then given back point by point, the last to be won first. A point stays only
if giving it back would reopen a tunnel: its neighbours would fall into more empty groups than solid ones.
"""

import numpy as np

from adele_ns.kernels.cpu.jit import Array, exact


@exact
def _root(parents: Array, point: int) -> int:
    while parents[point] != point:
        parents[point] = parents[parents[point]]
        point = parents[point]
    return point


@exact
def _join_alike(parents: Array, tet: Array, solid: Array, without: int) -> None:
    """Merge the groups of a tetrahedron's corners that are on the same side, leaving one point out."""
    for i in range(1, 4):
        for j in range(i):
            if solid[tet[i]] == solid[tet[j]] and tet[i] != without and tet[j] != without:
                parents[_root(parents, tet[i])] = _root(parents, tet[j])


@exact
def _stars(tets: Array, points: int) -> tuple[Array, Array]:
    """The tetrahedra around each point: those of point p are members[starts[p] : starts[p + 1]]."""
    starts = np.zeros(points + 1, np.int64)
    for point in tets.ravel():
        starts[point + 1] += 1
    starts = np.cumsum(starts)
    members, filled = np.empty(tets.size, np.int32), starts.copy()
    for slot, point in enumerate(tets.ravel()):
        members[filled[point]] = slot // 4
        filled[point] += 1
    return starts, members


@exact
def _is_plug(point: int, tets: Array, star: Array, solid: Array, parents: Array) -> bool:
    for tet in star:
        for corner in tets[tet]:
            parents[corner] = corner
    for tet in star:
        _join_alike(parents, tets[tet], solid, point)
    surplus, buried = 0, True
    for tet in star:
        for corner in tets[tet]:
            if corner != point and parents[corner] == corner:
                parents[corner] = -1  # counted
                surplus += -1 if solid[corner] else 1
                buried &= solid[corner]
    return buried or surplus > 0


@exact
def _give_back(waiting: Array, tets: Array, starts: Array, members: Array, solid: Array) -> Array:
    """Empty all of the waiting points that can be, and return the others."""
    parents, before = np.empty(len(solid), np.int32), -1
    while len(waiting) != before:
        for point in waiting:
            solid[point] = _is_plug(point, tets, members[starts[point] : starts[point + 1]], solid, parents)
        before, waiting = len(waiting), waiting[solid[waiting]]
    return waiting


@exact
def find_plugs(tets: Array, solid: Array, grown: Array) -> Array:
    """Those of the grown points [M], outermost first, that close a tunnel without splitting the empty space.

    `solid` [N] includes the grown points, and is overwritten.
    """
    starts, members = _stars(tets, len(solid))
    plugs = _give_back(grown, tets, starts, members, solid)
    if not len(plugs):
        return plugs
    parents = np.arange(len(solid), dtype=np.int32)
    for tet in tets:
        _join_alike(parents, tet, solid, -1)
    for plug in plugs:
        first = -1
        for corner in tets[members[starts[plug] : starts[plug + 1]]].ravel():
            if not solid[corner] and corner != plug:
                root = _root(parents, corner)
                if first >= 0 and root != first:
                    parents[root], solid[plug] = first, False
                elif first < 0:
                    first = root
        if not solid[plug]:
            parents[plug] = first
    return _give_back(plugs[solid[plugs]], tets, starts, members, solid)
