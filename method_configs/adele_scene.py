"""`ns-train adele-scene`."""

from adele_ns.method_configs.preset import specify

method = specify("adele-scene", "ADELE for facades, rooms and other scenes, started from the best depth at hand.")
