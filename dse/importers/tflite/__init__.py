"""Read TensorFlow Lite (LiteRT) models."""

from dse.importers.tflite.reader import read

__all__ = ["read"]
