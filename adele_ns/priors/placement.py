"""Where the reconstruction goes. Training and `adele check` both ask here."""

from adele_ns.geometry.depths import Depths
from adele_ns.geometry.region import Region
from adele_ns.geometry.views import Views
from adele_ns.priors.region import find_region
from adele_ns.priors.support import on_support
from adele_ns.settings import Settings


def place_region(views: Views, depths: Depths | None, settings: Settings) -> tuple[Region, bool]:
    """The region for sound views, and whether its floor is what the subject stands on."""
    region = find_region(views, depths, settings.region == "scene")
    supported = on_support(views, region) if views.masks_are_estimated else None
    return supported or region, supported is not None
