"""From a trained run to files: cleaning, simplifying, baking and writing."""
