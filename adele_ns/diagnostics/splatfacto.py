"""A baseline: nerfstudio's Gaussian splatting, with its depth maps fused in nerfstudio's TSDF volume.

`ns-export tsdf` cannot do the second half: it renders ray bundles, which splatfacto refuses.
"""

from pathlib import Path

import torch
import trimesh
from nerfstudio.data.dataparsers.base_dataparser import DataparserOutputs
from nerfstudio.exporter.tsdf_utils import TSDF
from nerfstudio.models.base_model import Model
from torch import Tensor

from adele_ns.data.other_run import open_other_run

FLAGS = (
    "--vis=tensorboard",
    "--steps-per-eval-image=0",
    "--steps-per-eval-all-images=0",
    "--pipeline.model.random-scale=2",  # the cube that holds the cameras
    "adele-data",
)
"""For ns-train. ADELE's dataparser gives both methods the same photos and frame, but no points to start from."""
_EMPTY = 1e3  # the distance along a ray that meets nothing


@torch.no_grad()
def fuse(model: Model, data: DataparserOutputs, corners: Tensor, resolution: int = 256) -> trimesh.Trimesh:
    """The surface within the bounds of corners [N, 3], in the frame of the user's poses."""
    volume = TSDF.from_aabb(torch.stack(corners.cpu().aminmax(dim=0)), torch.tensor([resolution] * 3)).to(model.device)
    for index in range(len(data.cameras)):
        camera = data.cameras[index : index + 1].to(model.device)
        outputs = model.get_outputs_for_camera(camera)
        # Splats give depth along z, and the volume takes distance along the ray.
        lengths = camera.generate_rays(0, disable_distortion=True).metadata["directions_norm"]
        distances = torch.where(outputs["accumulation"] > 0.5, outputs["depth"] * lengths, _EMPTY)
        pose = torch.eye(4, device=model.device)[None]
        pose[:, :3] = camera.camera_to_worlds
        volume.integrate_tsdf(pose, camera.get_intrinsics_matrices().to(pose), distances.permute(2, 0, 1)[None])
    mesh, transform = volume.get_mesh(), data.dataparser_transform.double()
    vertices = (mesh.vertices.cpu().double() / data.dataparser_scale - transform[:, 3]) @ transform[:, :3]
    return trimesh.Trimesh(vertices.numpy(), mesh.faces.cpu().numpy(), process=False)


def export(config: Path, corners: Tensor, path: Path) -> None:
    """Write the fused mesh of a finished run."""
    pipeline = open_other_run(config)
    data = pipeline.datamanager.train_dataset._dataparser_outputs  # type: ignore[union-attr]
    fuse(pipeline.model, data, corners).export(path)
