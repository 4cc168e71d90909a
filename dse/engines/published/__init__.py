"""Reconstructions of other people's accelerators. They are simulated, but never emitted."""
