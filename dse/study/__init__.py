"""Whole questions: the best design for one target, or for many."""
