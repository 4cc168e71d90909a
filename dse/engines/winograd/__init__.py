"""Winograd's forms: their matrices, and what they cost in accuracy."""
