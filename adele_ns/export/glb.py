"""Binary glTF 2.0 with no extensions. trimesh can set neither a JPEG's quality nor the width of the indices."""

import io
import json
import struct
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from adele_ns.export.painted import Painted, fits_single_precision
from adele_ns.export.textures import Textures

TARGET_BYTES, LEAST_IMAGE_BYTES, USUAL_SIDE = 2_950_000, 800_000, 2048
"""The images get what the mesh leaves of the target, and more in proportion if they are larger than usual."""
QUALITIES = (97, 93, 87, 78, 65)
"""Each image takes the first that fits its share, or else the last."""
COMPONENTS = {"uint16": 5123, "uint32": 5125, "float32": 5126}
VERTICES, INDICES = 34962, 34963
SAMPLER = {"magFilter": 9729, "minFilter": 9987, "wrapS": 33071, "wrapT": 33071}
"""Trilinear, and clamped at the edges."""


def write_glb(mesh: Painted, path: Path) -> None:
    """A mesh far from the origin is stored about its centre, and put in place by its node."""
    assert not isinstance(mesh.looks, np.ndarray)
    atlas, file = mesh.looks.atlas, _File()
    offset = np.zeros(3) if fits_single_precision(mesh.vertices) else mesh.vertices.mean(0)
    attributes = {
        "POSITION": mesh.vertices[atlas.sources] - offset,
        "NORMAL": mesh.normals[atlas.sources],
        "TANGENT": mesh.looks.tangents,
        "TEXCOORD_0": atlas.uvs * [1, -1] + [0, 1],
    }
    indices = atlas.faces.reshape(-1, 1).astype("<u2" if len(atlas.uvs) < 2**16 else "<u4")
    primitive = {
        "attributes": {name: file.accessor(values.astype("<f4"), VERTICES) for name, values in attributes.items()},
        "indices": file.accessor(indices, INDICES),
        "material": 0,
    }
    file.add("materials", _material(mesh.looks, file))
    node = {"name": "mesh", "mesh": file.add("meshes", {"name": "mesh", "primitives": [primitive]})}
    file.add("scenes", {"nodes": [file.add("nodes", {**node, "translation": offset.tolist()})]})
    path.write_bytes(file.content())


class _File:
    def __init__(self) -> None:
        self.tree: dict[str, Any] = {"asset": {"version": "2.0", "generator": "ADELE"}, "scene": 0}
        self.binary = bytearray()
        self.add("samplers", SAMPLER)

    def add(self, kind: str, entry: dict[str, Any]) -> int:
        self.tree.setdefault(kind, []).append(entry)
        return len(self.tree[kind]) - 1

    def accessor(self, values: np.ndarray, target: int) -> int:
        count, width = values.shape
        layout = {"componentType": COMPONENTS[values.dtype.name], "type": f"VEC{width}" if width > 1 else "SCALAR"}
        bounds = {"count": count, "min": values.min(0).tolist(), "max": values.max(0).tolist()}
        return self.add("accessors", {"bufferView": self._view(values.tobytes(), target=target), **layout, **bounds})

    def texture(self, pixels: np.ndarray, most_bytes: float) -> dict[str, int]:
        """With full chroma, since the channels of two of the three are not colours."""
        image = Image.fromarray(pixels)
        for quality in QUALITIES:
            image.save(stream := io.BytesIO(), "JPEG", quality=quality, subsampling=0, optimize=True)
            if stream.tell() <= most_bytes:
                break
        source = self.add("images", {"bufferView": self._view(stream.getvalue()), "mimeType": "image/jpeg"})
        return {"index": self.add("textures", {"source": source, "sampler": 0})}

    def content(self) -> bytes:
        text = json.dumps({**self.tree, "buffers": [{"byteLength": len(self.binary)}]}).encode()
        parts = (b"JSON", text + b" " * (-len(text) % 4)), (b"BIN\0", bytes(self.binary))
        body = b"".join(struct.pack("<I4s", len(part), kind) + part for kind, part in parts)
        return struct.pack("<4sII", b"glTF", 2, 12 + len(body)) + body

    def _view(self, content: bytes, **more: int) -> int:
        view = {"buffer": 0, "byteOffset": len(self.binary), "byteLength": len(content), **more}
        self.binary += content + bytes(-len(content) % 4)
        return self.add("bufferViews", view)


def _material(looks: Textures, file: _File) -> dict[str, Any]:
    room = max(TARGET_BYTES - len(file.binary), LEAST_IMAGE_BYTES) * max(len(looks.colour) / USUAL_SIDE, 1) ** 2
    end = len(file.binary) + room
    surface: dict[str, Any] = {"metallicFactor": 0.0}
    material, colour = {"name": "surface", "pbrMetallicRoughness": surface}, looks.colour
    if looks.material is not None:
        colour, finish = looks.material
        material["occlusionTexture"] = packed = file.texture(finish, room / 6)
        surface.update(metallicFactor=1.0, metallicRoughnessTexture=packed)
    material["normalTexture"] = file.texture(looks.normal, (end - len(file.binary)) / 2)
    surface["baseColorTexture"] = file.texture(colour, end - len(file.binary))
    return material
