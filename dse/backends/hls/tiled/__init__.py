"""The tiled engine's project: its kernel, its host code, and the data that `make weights` packs."""
