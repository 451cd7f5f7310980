"""The model frame: centred on what the cameras look at, z up, with the cameras within [-1, 1]."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from adele_ns.capture.lens import Lens
from adele_ns.capture.shots import Shot
from adele_ns.geometry.cameras import Pinholes, meeting_point
from adele_ns.geometry.region import Region

Box = tuple[float, float, float, float, float, float]
"""The lowest x, y and z, then the highest."""

CLOCKWISE_TURNS = {3: 2, 6: 1, 8: 3}
"""The quarter turns that show a stored photo upright, by EXIF orientation."""


@dataclass(frozen=True)
class Bearings:
    """What is known about the frame of a run's poses."""

    poses_are_users: bool = True
    """False if the run found them itself."""
    mat_to_input: np.ndarray | None = None
    """[4, 4] similarity from the frame of the printed mat, in metres with z up, if the photos show one."""


def upward(rotations: np.ndarray) -> np.ndarray | None:
    """Which way is up for cameras [N, 3, 3]: people tilt a camera freely, but keep its x axis level."""
    right, up = rotations[..., 0], -rotations[..., 1].mean(0)
    if np.linalg.norm(up) < 0.05:
        return None
    up = np.linalg.solve(right.T @ right / len(right) + 0.02 * np.eye(3), up)
    return up / np.linalg.norm(up)


def choose_model_frame(poses: np.ndarray, orientation: int = 1) -> np.ndarray:
    """[4, 4] similarity from the model frame to the frame of poses [N, 3, 4].

    `orientation` is the EXIF rotation that the poses leave out, which tells how the camera was held.
    """
    held = Rotation.from_euler("z", -90 * CLOCKWISE_TURNS.get(orientation, 0), degrees=True).as_matrix()
    eyes, up = poses[..., 3], upward(poses[..., :3] @ held)
    centre = meeting_point(eyes, poses[..., 2])
    axes = np.eye(3) if up is None else Rotation.align_vectors([up], [[0, 0, 1]])[0].as_matrix()
    scale = np.abs((eyes - centre) @ axes).max()
    return square(np.column_stack([axes * scale, centre]))


def square(rows: object) -> np.ndarray:
    """[4, 4] from a transform of three or four rows."""
    return np.vstack([np.asarray(rows, dtype=float)[:3], [0, 0, 0, 1]])


def decompose(similarity: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """The scale, rotation and shift of a [4, 4] similarity."""
    scale = float(np.cbrt(abs(np.linalg.det(similarity[:3, :3]))))
    return scale, similarity[:3, :3] / scale, similarity[:3, 3]


def points_in_model(points: np.ndarray, model_to_input: np.ndarray) -> torch.Tensor:
    """Points [..., 3] of the input, which become float32 only once they are centred."""
    scale, axes, centre = decompose(model_to_input)
    return torch.from_numpy((points - centre) @ axes / scale).float()


def points_in_input(points: torch.Tensor, model_to_input: np.ndarray) -> np.ndarray:
    return points.double().numpy() @ model_to_input[:3, :3].T + model_to_input[:3, 3]


def cameras_in_model(shots: list[Shot], lenses: list[Lens], model_to_input: np.ndarray) -> Pinholes:
    poses = np.stack([shot.pose for shot in shots])
    return Pinholes(
        intrinsics=torch.tensor([(lens.fx, lens.fy, lens.cx, lens.cy) for lens in lenses], dtype=torch.float32),
        rotations=torch.from_numpy(decompose(model_to_input)[1].T @ poses[..., :3]).float(),
        eyes=points_in_model(poses[..., 3], model_to_input),
        sizes=torch.tensor([lens.size for lens in lenses]),
    )


def box_in_model(box: Box, model_to_input: np.ndarray) -> Region:
    low, high = np.array(box, dtype=float).reshape(2, 3)
    scale, axes, _ = decompose(model_to_input)
    half_sides = torch.from_numpy((high - low) / 2 / scale).float()
    return Region(points_in_model((low + high) / 2, model_to_input), torch.tensor(axes.T).float(), half_sides)
