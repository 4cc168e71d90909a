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
    # Whether the file has the first axis innermost.
    is_flipped: bool = False

    def load(self) -> NDArray[Any]:
        values = np.fromfile(self.path, "<f4", prod(self.shape), offset=self.offset_bytes)
        values = values.reshape(-1, self.shape[0]).T if self.is_flipped else values
        return values.reshape(self.shape).transpose(self.axes or range(len(self.shape)))


# Bias, batch-norm statistics and kernel.
ConvArrays: TypeAlias = tuple[StoredArray, StoredArray | None, StoredArray]


class WeightsFile:
    """Hands out the file's arrays in order, reading none. Without the file, loaders are None."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.is_present = path.is_file()
        major, minor, revision = self._version() if self.is_present else (0, 0, 0)
        # From version 0.2 the count of images seen is 64 bits wide.
        self._used_bytes = 20 if major * 10 + minor >= 2 else 16
        # pjreddie's Darknet writes revision 0, and AlexeyAB's 5.
        self.is_alexeyab = revision > 0
        self.flips_dense_layers = max(major, minor) > 1000

    def take(
        self, *shape: int, axes: tuple[int, ...] | None = None, is_flipped: bool = False
    ) -> StoredArray:
        array = StoredArray(self._path, self._used_bytes, shape, axes, is_flipped)
        self._used_bytes += 4 * prod(shape)
        return array

    def loader(self, load: Callable[..., Parameters], *arguments: object) -> Loader:
        return partial(load, *arguments) if self.is_present else None

    def kernel(
        self, weights: StoredArray, bias: StoredArray | None, is_binary: bool = False
    ) -> Loader:
        return self.loader(_load_binary_kernel if is_binary else _load_kernel, weights, bias)

    def batch_norm(self, bias: StoredArray, statistics: StoredArray) -> Loader:
        """`statistics` has three rows: scale, mean and variance."""
        return self.loader(_load_batch_norm, bias, statistics)

    def check_size(self) -> None:
        if self.is_present and (size := self._path.stat().st_size) != self._used_bytes:
            raise InputError(
                f"{self._path}: {size:,} bytes, but the cfg beside it needs {self._used_bytes:,}. "
                "Supply the weights trained with this cfg and input size, or move the file away."
            )

    def _version(self) -> tuple[int, ...]:
        try:
            with self._path.open("rb") as file:
                return struct.unpack("<3i", file.read(12).ljust(12, b"\0"))
        except OSError as error:
            raise InputError(f"{self._path}: {error.strerror}. Check the file.") from error


def _load_kernel(weights: StoredArray, bias: StoredArray | None) -> Parameters:
    kernel = weights.load()
    return {"weights": kernel, "bias": bias.load() if bias else np.zeros(len(kernel), "f4")}


def _load_binary_kernel(weights: StoredArray, bias: StoredArray | None) -> Parameters:
    """Each weight becomes its filter's mean size, with its sign.

    The layer reads bits, of which 0 stands for -1. Darknet's padding is zero bits too.
    """
    real = _load_kernel(weights, bias)
    size = np.abs(real["weights"]).mean((1, 2, 3), keepdims=True)
    binary = np.where(real["weights"] > 0, size, -size)
    return {"weights": 2 * binary, "bias": real["bias"] - binary.sum((1, 2, 3))}


def _load_batch_norm(bias: StoredArray, statistics: StoredArray) -> Parameters:
    gain, mean, variance = statistics.load()
    scale = gain / np.sqrt(variance + EPSILON)
    return {"scale": scale, "bias": bias.load() - mean * scale}
