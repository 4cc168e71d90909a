"""Tiled designs as others have built them. They can be simulated, but dse does not emit them."""
