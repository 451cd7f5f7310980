"""`ns-train adele-fast`."""

from adele_ns.method_configs.preset import specify

method = specify("adele-fast", "ADELE with a shorter run and a coarser mesh, for a first look.")
