"""One ns-train preset a file."""
