"""Read ONNX models."""

from dse.importers.onnx.reader import read

__all__ = ["read"]
