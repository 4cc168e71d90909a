"""The tensors that a TFLite file declares."""

from math import prod
from typing import Any

import numpy as np
from tflite import TensorType

from dse.files.errors import InputError
from dse.graph.executor.functions import Array
from dse.importers.tracing.constant import Constant, derive
from dse.importers.tracing.quantization import real_values

_TYPES = {code: name.lower() for name, code in vars(TensorType).items() if name.isupper()}


def _vector(values: Any) -> Array:
    """The generated readers return 0 for a vector that is left out."""
    return values if isinstance(values, np.ndarray) else np.zeros(0, np.uint8)


class StoredTensor:
    def __init__(self, file: Array, model: Any, tensor: Any) -> None:
        self._file, self._model, self._tensor = file, model, tensor
        self.name: str = (tensor.Name() or b"").decode(errors="replace")
        self.dims = tuple(_vector(tensor.ShapeAsNumpy())[:16].tolist())
        if tensor.Type() not in _TYPES:
            raise InputError(
                f"tensor {self.name!r} has type {tensor.Type()}, which is not supported. "
                "Convert the model to float32, int8 or int16."
            )
        self.type = _TYPES[tensor.Type()]
        quantization = tensor.Quantization()
        self.scale = _vector(quantization and quantization.ScaleAsNumpy())
        self.zero = _vector(quantization and quantization.ZeroPointAsNumpy())
        self.axis: int = quantization.QuantizedDimension() if quantization else 0
        self._is_blockwise = bool(quantization and quantization.DetailsType())

    @property
    def declared_dims(self) -> list[int | None]:
        """The file stores 1 for a symbolic size, and marks it in the signature."""
        signature = _vector(self._tensor.ShapeSignatureAsNumpy())[:16].tolist() or self.dims
        return [
            None if (mark, n) == (-1, 1) else n
            for mark, n in zip(signature, self.dims, strict=True)
        ]

    @property
    def is_quantized(self) -> bool:
        """Whether these are a quantised weight or activation; wider integers are biases."""
        return bool(self.scale.size) and self.type in ("int4", "int8", "uint8", "int16", "uint16")

    @property
    def element(self) -> dict[str, Any]:
        """The fields of a terminal that tell of its type."""
        if not self.is_quantized or self.scale.size > 1:
            return {"dtype": self.type}
        return {
            "dtype": self.type,
            "scale": float(self.scale[0]),
            "zero_point": int(self.zero.sum()),
        }

    def constant(self) -> Constant:
        """Return the real values, which stay in the mapped file until they are loaded."""
        if min(self.dims, default=0) < 0:
            raise InputError(f"tensor {self.name!r} has the size {self.dims}. Convert it again.")
        data, size = self._data(), prod(self.dims)
        if self._is_blockwise or self._tensor.Sparsity() or (size and not data.size):
            return Constant(self.dims, np.dtype(np.float32), None)
        if self.type == "int4":
            values = derive(
                lambda pairs: _nibbles(pairs)[:size], [Constant.of(data)], self.dims, "i1"
            )
        else:
            values = Constant.of(data.view(self.type).reshape(self.dims))
        if not self.scale.size:
            return values
        # Some converters give a bias the quantised axis of its weights.
        axis = min(self.axis, len(self.dims) - 1)
        zero = Constant.of(self.zero if self.zero.size else 0)
        return real_values(values, Constant.of(self.scale), zero, axis)

    def _data(self) -> Array:
        """A large model's buffers lie after the flatbuffer. An offset of 1 stands for none."""
        buffer = self._model.Buffers(self._tensor.Buffer())
        if buffer.Offset() <= 1:
            return _vector(buffer.DataAsNumpy())
        if buffer.Offset() + buffer.Size() > self._file.size:
            raise InputError(f"the file is cut short within tensor {self.name!r}. Copy it again.")
        return self._file[buffer.Offset() :][: buffer.Size()]


def _nibbles(pairs: Array) -> Array:
    """Each byte holds two signed values, the first in its low half."""
    return np.stack([pairs << 4, pairs], -1).view(np.int8).ravel() >> 4
