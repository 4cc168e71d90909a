"""What every tiled accelerator shares: its keys, its jobs and its store's arithmetic."""
