"""Bundled boards."""
