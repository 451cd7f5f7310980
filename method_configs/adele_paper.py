"""`ns-train adele-paper`."""

from adele_ns.method_configs.preset import specify

method = specify("adele-paper", "ADELE with the paper's settings, which were made for a large GPU.")
