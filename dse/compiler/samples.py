"""The inputs from which a project chooses its number formats."""

from pathlib import Path

import numpy as np

from dse.files.errors import InputError
from dse.graph import Graph, Op, Shape
from dse.graph.executor.functions import Array

SAMPLES_NAME = "samples.npz"


def random_samples(graph: Graph) -> list[dict[str, Array]]:
    """Return one frame of seeded noise between 0 and 1."""
    random = np.random.default_rng(0)
    return [{name: random.random(shape, np.float32) for name, shape in _inputs(graph).items()}]


def read_samples(path: Path, graph: Graph) -> list[dict[str, Array]]:
    """Read a NumPy file with one array for each of the model's inputs, in their order."""
    shapes = _inputs(graph)
    try:
        with path.open("rb") as file:
            loaded = np.load(file)
            arrays = [loaded] if isinstance(loaded, np.ndarray) else list(loaded.values())
        arrays = [array.astype(np.float32) for array in arrays]
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from error
    except Exception as error:  # NumPy and zipfile raise many kinds for a damaged file.
        raise InputError(f"{path}: not arrays of numbers. Save it with numpy.save.") from error
    if len(arrays) != len(shapes):
        raise InputError(
            f"{path}: holds {len(arrays)} arrays, but the model has {len(shapes)} inputs. "
            "Save one array for each with numpy.savez."
        )
    batches = [_frames(path, *pair) for pair in zip(arrays, shapes.values(), strict=True)]
    return [dict(zip(shapes, frames, strict=True)) for frames in zip(*batches, strict=False)]


def _frames(path: Path, array: Array, shape: Shape) -> Array:
    """Axes of length one may be left out, and so may the first axis of a single frame."""
    wanted, found = ([size for size in sizes if size != 1] for sizes in (shape, array.shape))
    if not array.size or wanted not in (found, found[1:]):
        raise InputError(
            f"{path}: an array is {'x'.join(map(str, array.shape))}, but the model reads {shape}. "
            "Save the frames as N x C x H x W."
        )
    if not np.isfinite(array).all():
        raise InputError(f"{path}: some values are not finite. Remove those frames.")
    return array.reshape(-1, *shape)


def _inputs(graph: Graph) -> dict[str, Shape]:
    return {layer.name: layer.output_shape for layer in graph.layers if layer.op is Op.INPUT}
