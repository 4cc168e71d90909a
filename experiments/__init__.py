"""Published designs, their measurements, frame loops and studies."""
