"""A streaming design as a Vitis DATAFLOW kernel, or as OpenCL kernels joined by channels."""

from dse.backends.hls.stream.project import project_files

__all__ = ["project_files"]
