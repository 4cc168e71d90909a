"""The tensors that a TFLite file declares."""

from math import prod
from typing import Any

import numpy as np
from tflite import TensorType

from dse.files.errors import InputError
from dse.graph.executor.functions import Array
from dse.importers.tracing.constant import Constant
from dse.importers.tracing.quantization import real_values

_TYPES = {code: name.lower() for name, code in vars(TensorType).items() if name.isupper()}


def _vector(values: Any) -> Array:
    """The generated readers return 0 for a vector that is left out."""
    return values if isinstance(values, np.ndarray) else np.zeros(0, np.uint8)


class StoredTensor:
    def __init__(self, model: Any, tensor: Any) -> None:
        self._model, self._tensor = model, tensor
        self.name: str = (tensor.Name() or b"").decode(errors="replace")
        self.dims = tuple(_vector(tensor.ShapeAsNumpy())[:16].tolist())
        self.type = _TYPES[tensor.Type()]
        quantization = tensor.Quantization()
        self.scale = _vector(quantization and quantization.ScaleAsNumpy())
        self.zero = _vector(quantization and quantization.ZeroPointAsNumpy())
        self.axis: int = quantization.QuantizedDimension() if quantization else 0

    @property
    def declared_dims(self) -> list[int | None]:
        """The file stores 1 for a symbolic size, and marks it in the signature."""
        signature = _vector(self._tensor.ShapeSignatureAsNumpy())[:16].tolist() or self.dims
        return [
            None if (mark, n) == (-1, 1) else n
            for mark, n in zip(signature, self.dims, strict=True)
        ]

    @property
    def bits(self) -> int | None:
        """The width of a quantised weight or activation; wider integers are biases."""
        widths = {"int4": 4, "int8": 8, "uint8": 8, "int16": 16, "uint16": 16}
        return widths.get(self.type) if self.scale.size else None

    @property
    def levels(self) -> tuple[float, int, int] | None:
        """A quantised activation's step, and its least and greatest value in steps."""
        if not self.bits or self.scale.size != 1:
            return None
        limits, zero = np.iinfo(self.type), int(self.zero.sum())
        return float(self.scale[0]), limits.min - zero, limits.max - zero

    def constant(self) -> Constant:
        """Return the real values, which stay in the mapped file until they are loaded."""
        if min(self.dims, default=0) < 0:
            raise InputError(f"tensor {self.name!r} has the size {self.dims}. Convert it again.")
        data = _vector(self._model.Buffers(self._tensor.Buffer()).DataAsNumpy())
        if self.type == "int4" or self._tensor.Sparsity() or (prod(self.dims) and not data.size):
            return Constant(self.dims, np.dtype(np.float32), None)
        values = Constant.of(data.view(self.type).reshape(self.dims))
        if not self.scale.size:
            return values
        # Some converters give a bias the quantised axis of its weights.
        axis = min(self.axis, len(self.dims) - 1)
        zero = Constant.of(self.zero if self.zero.size else 0)
        return real_values(values, Constant.of(self.scale), zero, axis)
