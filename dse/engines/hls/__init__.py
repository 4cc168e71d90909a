"""The HLS kernel: the RTL core's twin, with what the tool adds to its time and size."""
