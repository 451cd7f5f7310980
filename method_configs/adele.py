"""`ns-train adele`."""

from adele_ns.method_configs.preset import specify

method = specify("adele", "Photos in, watertight mesh out. Runs on a CPU.")
