"""The trained values in a .weights file: a header, then each section's floats in order."""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import prod
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dse.files.errors import InputError
from dse.graph import Parameters

Loader: TypeAlias = Callable[[], Parameters] | None

# Added to the variance by fuse_conv_batchnorm in AlexeyAB's network.c.
EPSILON = 1e-5


@dataclass(frozen=True)
class StoredArray:
    """Where an array is stored, and the order in which a layer wants its axes."""

    path: Path
    offset_bytes: int
    shape: tuple[int, ...]
    axes: tuple[int, ...] | None = None

    def load(self) -> NDArray[Any]:
        values = np.fromfile(self.path, "<f4", prod(self.shape), offset=self.offset_bytes)
        return values.reshape(self.shape).transpose(self.axes or range(len(self.shape)))


# Bias, batch-norm statistics and kernel.
ConvArrays: TypeAlias = tuple[StoredArray, StoredArray | None, StoredArray]


class WeightsFile:
    """Hands out the file's arrays in order, reading none. Without the file, loaders are None."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._present = path.is_file()
        self._used_bytes = self._header_bytes() if self._present else 0

    def take(self, *shape: int, axes: tuple[int, ...] | None = None) -> StoredArray:
        array = StoredArray(self._path, self._used_bytes, shape, axes)
        self._used_bytes += 4 * prod(shape)
        return array

    def kernel(self, weights: StoredArray, bias: StoredArray | None) -> Loader:
        return partial(_load_kernel, weights, bias) if self._present else None

    def batch_norm(self, bias: StoredArray, statistics: StoredArray) -> Loader:
        """`statistics` has three rows: scale, mean and variance."""
        return partial(_load_batch_norm, bias, statistics) if self._present else None

    def check_size(self) -> None:
        if self._present and (size := self._path.stat().st_size) != self._used_bytes:
            raise InputError(
                f"{self._path}: {size:,} bytes, but the cfg beside it needs {self._used_bytes:,}. "
                "Supply the weights trained with this cfg and input size, or move the file away."
            )

    def _header_bytes(self) -> int:
        try:
            with self._path.open("rb") as file:
                major, minor = struct.unpack("<2i", file.read(8).ljust(8, b"\0"))
        except OSError as error:
            raise InputError(f"{self._path}: {error.strerror}. Check the file.") from error
        # From version 0.2 the count of images seen is 64 bits wide.
        return 20 if major * 10 + minor >= 2 else 16


def _load_kernel(weights: StoredArray, bias: StoredArray | None) -> Parameters:
    kernel = weights.load()
    return {"weights": kernel, "bias": bias.load() if bias else np.zeros(len(kernel), "f4")}


def _load_batch_norm(bias: StoredArray, statistics: StoredArray) -> Parameters:
    gain, mean, variance = statistics.load()
    scale = gain / np.sqrt(variance + EPSILON)
    return {"scale": scale, "bias": bias.load() - mean * scale}
