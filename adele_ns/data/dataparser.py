"""The dataparser that recognises a folder's layout by itself. It must not import a datamanager: that is a cycle."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import tyro
from nerfstudio.data.dataparsers.base_dataparser import DataParser, DataParserConfig, DataparserOutputs
from nerfstudio.plugins.registry_dataparser import DataParserSpecification

from adele_ns.capture.files import HEIF_SUFFIXES, RAW_SUFFIXES
from adele_ns.capture.options import ParsingOptions
from adele_ns.capture.reading import read_capture
from adele_ns.capture.shots import Capture
from adele_ns.data.outputs import dataparser_outputs
from adele_ns.errors import AdeleError


@dataclass
class AdeleDataParserConfig(ParsingOptions, DataParserConfig):
    """Reads nerfstudio, instant-ngp, Blender, COLMAP, IDR/NeuS, sdfstudio and LLFF folders."""

    _target: type = field(default_factory=lambda: AdeleDataParser)
    downscale_factor: tyro.conf.Suppress[float | None] = None
    """Set by `ns-render dataset --downscale-factor`."""


class AdeleDataParser(DataParser):
    config: AdeleDataParserConfig

    @cached_property
    def capture(self) -> Capture:
        return read_capture(self.config.data, self.config)

    def _generate_dataparser_outputs(self, split: str = "train", **kwargs: Any) -> DataparserOutputs:
        """The photos as they are on disk, for other methods."""
        shots = self.capture.train if split == "train" else self.capture.held_out or self.capture.train
        for shot in shots:
            if any((*shot.lens.divisor, *shot.lens.prism)) or (shot.posed_as_displayed and shot.orientation > 1):
                raise AdeleError(f"Only ADELE's methods can handle the lens or the EXIF rotation of {shot.photo}.")
            if shot.photo.suffix.lower() in HEIF_SUFFIXES + RAW_SUFFIXES:
                raise AdeleError(f"Only ADELE's methods can read HEIC and raw photos, such as {shot.photo}.")
        outputs = dataparser_outputs(shots, [shot.lens for shot in shots], self.capture.model_to_input)
        if all(shot.mask for shot in shots) and not self.capture.listing.masks_are_silhouettes:
            outputs.mask_filenames = [shot.mask for shot in shots if shot.mask]
        return outputs


specification = DataParserSpecification(AdeleDataParserConfig(), "Recognises the layout of a capture by itself.")
