"""Parse an ONNX file and leave its weights on disk."""

import hashlib
import mmap
import re
from collections.abc import Iterator
from functools import cache
from itertools import count
from math import prod
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError, EncodeError
from onnx import ModelProto, TensorProto, helper, numpy_helper

from dse.files.errors import InputError
from dse.graph.executor.functions import Array
from dse.importers.tracing.constant import Constant

# Protobuf's parser copies every weight, so big ones are cut out first. These are the field numbers
# of onnx.proto that lead to a tensor's data.
_ROUTES = {
    "model": {7: "graph"},
    "graph": {1: "node", 5: "tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor"},
    "tensor": {4: "data", 9: "data"},  # float_data, raw_data
}
_CUT_BYTES = 4096
_MAX_FIELDS = 500_000
_MAX_KEPT_BYTES = 256 * 2**20
# The external-data key that marks data cut from the model file itself.
_INSIDE = "inside"


def _varint(data: mmap.mmap, at: int) -> tuple[int, int]:
    """Return the number that starts here and the place after it."""
    number = 0
    for length in range(10):
        number |= (data[at + length] & 127) << 7 * length
        if data[at + length] < 128:
            return number, at + length + 1
    raise DecodeError


def _as_varint(number: int) -> bytes:
    return (
        bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _as_varint(number >> 7)
    )


def _without_weights(data: mmap.mmap, at: int, end: int, kind: str, fields: Iterator[int]) -> bytes:
    """Return a message with each big tensor's data replaced by its place in the file."""
    kept = bytearray()
    while at < end:
        key, body = _varint(data, at)
        if key & 7 in (0, 2):
            number, body = _varint(data, body)
            stop = body + (number if key & 7 else 0)
        else:
            stop = body + {1: 8, 5: 4}[key & 7]
        inner = _ROUTES[kind].get(key >> 3) if stop - body >= _CUT_BYTES else None
        if stop > end:
            raise DecodeError
        if next(fields) > _MAX_FIELDS or len(kept) + (0 if inner else stop - at) > _MAX_KEPT_BYTES:
            raise InputError("its structure is larger than any network's. Check that it is ONNX.")
        if inner == "data":
            place = {_INSIDE: "", "offset": str(body), "length": str(stop - body)}
            entries = [{"key": name, "value": value} for name, value in place.items()]
            stub = TensorProto(external_data=entries)
            kept += stub.SerializeToString()
        elif inner:
            message = _without_weights(data, body, stop, inner, fields)
            kept += _as_varint(key) + _as_varint(len(message)) + message
        else:
            kept += data[at:stop]
        at = stop
    return bytes(kept)


def parse(path: Path) -> ModelProto:
    model = ModelProto()
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            model.ParseFromString(_without_weights(data, 0, len(data), "model", count()))
        if not model.graph.node:
            raise DecodeError
    except (DecodeError, LookupError, ValueError) as error:
        raise InputError(
            "not an ONNX model, or one that is empty or cut short. Export or copy it again."
        ) from error
    return model


def saved(model: Any) -> Path:
    """Return a file of a model in memory. Weights are read lazily, so it lasts until exit."""
    if any(tensor.data_location == TensorProto.EXTERNAL for tensor in model.graph.initializer):
        raise InputError("the ONNX model's external data is not loaded. Give its file's path.")
    try:
        data = model.SerializeToString()
    except (ValueError, EncodeError) as error:
        raise InputError("the ONNX model is over 2 GB. Save it, and give its path.") from error
    name = re.sub(r"[^\w-]", "_", model.graph.name[:40]) or "model"
    path = Path(_scratch().name, hashlib.sha256(data).hexdigest(), f"{name}.onnx")
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(data)
    return path


@cache
def _scratch() -> "TemporaryDirectory[str]":
    return TemporaryDirectory()


def _data_file(place: dict[str, str], model: Path) -> Path:
    if _INSIDE in place:
        return model
    folder = model.parent.resolve()
    file = (folder / place.get("location", "")).resolve()
    if not file.is_relative_to(folder):
        raise InputError(
            f"its data file {place['location']!r} lies outside the model's folder. "
            "Save the data beside the model."
        )
    return file


def constant(tensor: TensorProto, model: Path) -> Constant:
    """Return a tensor of the model at this path."""
    dims, dtype = tuple(tensor.dims), np.dtype(helper.tensor_dtype_to_np_dtype(tensor.data_type))
    if min(dims, default=0) < 0:
        raise InputError(f"its size is {dims}. Export the model again.")
    place = {entry.key: entry.value for entry in tensor.external_data}
    is_external = _INSIDE in place or tensor.data_location == TensorProto.EXTERNAL
    file = _data_file(place, model.absolute()) if is_external else model
    offset = int(place.get("offset", 0))
    length = int(place.get("length", prod(dims) * dtype.itemsize))

    def load() -> Array:
        try:
            if not is_external:
                return numpy_helper.to_array(tensor)
            data = np.fromfile(file, np.uint8, length, offset=offset)
            if dtype.kind in "fiub" and dtype.isbuiltin == 1:  # Narrower types are packed.
                return data.view(dtype.newbyteorder("<")).reshape(dims)
            filled = TensorProto(dims=dims, data_type=tensor.data_type, raw_data=data.tobytes())
            return numpy_helper.to_array(filled)
        except (OSError, ValueError) as error:
            raise InputError(
                f"{file}: the data of {tensor.name!r} does not fill {dims}. Export the model again."
            ) from error

    if is_external:
        is_present = file.is_file() and file.stat().st_size >= offset + length
    else:
        is_present = 0 in dims or any(f.name.endswith("_data") for f, _ in tensor.ListFields())
    return Constant(dims, dtype, load if is_present else None)
