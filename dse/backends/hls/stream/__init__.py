"""A streaming design as a Vitis DATAFLOW kernel, or as OpenCL kernels joined by channels."""
