"""Find the best design for a model and a board, for many of them, or for a whole frame loop."""
