"""The scale at which depth maps agree, for the sources of depth."""

from adele_ns.capture.agreement import agreeing_scale

__all__ = ["agreeing_scale"]
