"""Photographs a glazed object by ray casting. It shares no shading with the reconstruction, so it can check it."""

import numpy as np
import trimesh
from trimesh import unitize

from adele_ns.export.vectors import spiral
from adele_ns.geometry.tracer import Tracer, interpolate
from adele_ns.utils.srgb import encoded

SAMPLES = 3
"""Rays per pixel side."""
LAMPS = unitize([[0.4, -0.7, 0.8], [-0.7, 0.6, 0.4], [0.5, 0.5, -0.5]]).astype(np.float32)
LAMP_COLOURS = np.array([[0.75, 0.68, 0.58], [0.3, 0.35, 0.45], [0.25, 0.22, 0.2]], np.float32)
GLAZES = np.array([[0.01, 0.04, 0.2], [0.02, 0.3, 0.42], [0.25, 0.6, 0.55], [0.85, 0.78, 0.6], [0.7, 0.25, 0.05]])


def glaze(points: np.ndarray) -> np.ndarray:
    """[N, 3] albedo: bands of colour up the z axis, mottled at every scale."""
    random, frequencies = np.random.default_rng(0), np.geomspace(5, 130, 40)
    waves = (unitize(random.normal(size=(40, 3))) * frequencies[:, None]).astype(np.float32)
    phases = random.uniform(0, 2 * np.pi, 40).astype(np.float32)
    noise = np.sin(points @ waves.T + phases) @ unitize(frequencies**-0.35).astype(np.float32)
    level = 1.7 + 2.2 * points[:, 2] + 0.8 * noise
    return np.stack([np.interp(level, np.arange(len(GLAZES)), channel) for channel in GLAZES.T], -1)


class Studio:
    """A mesh of about unit radius under a sky and three lamps, with shadows and highlights."""

    def __init__(self, mesh: trimesh.Trimesh) -> None:
        self.mesh, self.tracer = mesh, Tracer(mesh)
        lamps, sky = self._exposure(LAMPS), self._exposure(spiral(32)).mean(-1, keepdims=True)
        light = lamps @ LAMP_COLOURS + 1.5 * sky
        self.attributes = np.hstack([mesh.vertices, mesh.vertex_normals, light, lamps], dtype=np.float32)

    def photograph(self, pose: np.ndarray, focal: float, size: tuple[int, int]) -> np.ndarray:
        """[H, W, 4] uint8 sRGB with straight alpha, from a camera-to-world pose that looks along -z with y up."""
        rotation, eye = pose[:3, :3], pose[:3, 3]
        ahead = (self.mesh.vertices - eye) @ rotation
        outline = focal * ahead[:, :2] / ahead[:, 2:] * [-1, 1] + np.divide(size, 2)
        (left, top), (right, bottom) = np.clip([outline.min(0), outline.max(0) + 1], 0, size).astype(int)
        u = (np.arange(left * SAMPLES, right * SAMPLES) + 0.5) / SAMPLES - size[0] / 2
        v = (np.arange(top * SAMPLES, bottom * SAMPLES) + 0.5) / SAMPLES - size[1] / 2
        directions = u[:, None] * rotation[:, 0] - v[:, None, None] * rotation[:, 1] - focal * rotation[:, 2]
        samples = self._trace(eye.astype(np.float32), (directions / focal).astype(np.float32))
        pixels = samples.reshape(bottom - top, SAMPLES, right - left, SAMPLES, 4).sum(1).sum(2)
        linear = np.clip(pixels[..., :3] / np.maximum(pixels[..., 3:], 1), 0, 1)
        image = np.zeros((size[1], size[0], 4), np.float32)
        image[top:bottom, left:right, :3] = encoded(linear)
        image[top:bottom, left:right, 3] = pixels[..., 3] / SAMPLES**2
        return (255 * image).round().astype(np.uint8)

    def _exposure(self, directions: np.ndarray) -> np.ndarray:
        """[N, D] each vertex's cosine to each direction, or zero in shadow."""
        normals = self.mesh.vertex_normals
        cosines = np.maximum(normals @ directions.T, 0)
        vertex, direction = cosines.nonzero()
        blocked = self.tracer.cast((self.mesh.vertices + 0.01 * normals)[vertex], directions[direction])[0]
        cosines[vertex, direction] *= ~blocked
        return cosines

    def _trace(self, eye: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """[..., 4] linear colour and coverage."""
        hit, faces, weights = self.tracer.cast(eye, directions)
        points, normals, light, lamps = np.split(interpolate(self.attributes, self.mesh.faces[faces], weights), 4, -1)
        rays, normals = directions[hit], normals / np.linalg.norm(normals, axis=-1, keepdims=True)
        mirrored = rays - 2 * np.einsum("nc,nc->n", rays, normals)[:, None] * normals
        closeness = mirrored @ LAMPS.T / np.linalg.norm(rays, axis=-1, keepdims=True)
        highlights = 0.7 * (lamps * np.exp(30 * (closeness - 1))) @ LAMP_COLOURS
        samples = np.zeros((*hit.shape, 4), np.float32)
        colours = glaze(points) * light + highlights
        samples[hit] = np.column_stack([colours, np.ones(len(colours), np.float32)])
        return samples
