"""Bundled networks and filters."""
