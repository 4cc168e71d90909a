"""Line-buffer filters: a stage for each layer, all running at once and joined by FIFOs."""

from dse.engines.stream.engine import StreamDesign

__all__ = ["StreamDesign"]
