"""The hot loops: one interface each, with a PyTorch reference and faster back ends behind it."""
