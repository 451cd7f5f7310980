"""What can be said of a mesh without a true surface: its topology and the shape of its triangles."""

import numpy as np
import trimesh


def topology(mesh: trimesh.Trimesh) -> dict[str, int | bool]:
    """Watertight means that every edge joins two triangles, which agree on the outside and face it."""
    _, uses = np.unique(mesh.edges_sorted @ [len(mesh.vertices), 1], return_counts=True)
    a, b, c = (mesh.triangles - mesh.bounds.mean(0)).transpose(1, 0, 2)
    outward = (a * np.cross(b, c)).sum() > 0
    return {
        "triangles": len(mesh.faces),
        "watertight": bool((uses == 2).all() and mesh.is_winding_consistent and outward),
        "bodies": int(mesh.body_count),
        "euler": len(mesh.vertices) - len(uses) + len(mesh.faces),
        "boundary_edges": int((uses == 1).sum()),
        "non_manifold_edges": int((uses > 2).sum()),
    }


def triangle_quality(mesh: trimesh.Trimesh) -> dict[str, float]:
    """An equilateral triangle has a smallest angle of 60 degrees and a radius ratio (2 x in / circum) of 1."""
    sides = np.sort(np.linalg.norm(mesh.triangles - np.roll(mesh.triangles, 1, 1), axis=-1), -1)
    tiny = np.finfo(float).tiny
    smallest = np.degrees(np.arcsin(2 * mesh.area_faces / np.maximum(sides[:, 1] * sides[:, 2], tiny)))
    ratios = 16 * mesh.area_faces**2 / np.maximum(sides.sum(-1) * sides.prod(-1), tiny)
    return {
        "smallest_angle_deg": float(smallest.mean()),
        "radius_ratio": float(ratios.mean()),
        "sliver_share": float((smallest < 10).mean()),
    }
