"""The signed distance field, its appearance and the background."""
