"""One design's figures: its mappings, time, size, power and error range."""
