"""The frames that a model is run on, or that its number formats are chosen from."""

import io
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from dse.compiler.statistics import Frame
from dse.files.errors import InputError
from dse.graph import Graph
from dse.graph.executor.functions import Array
from dse.graph.terminals import Terminal

if TYPE_CHECKING:
    from dse.compiler.pictures import Picture
    from dse.compiler.preparation import Preparation, Preparer

SAMPLES_NAME = "samples.npz"
MAX_FRAMES = 100_000
# Of all frames together: 2 GiB as float32.
MAX_FRAME_VALUES = 2**29
# In a project's own archive, this begins the name of an array of N x C x H x W.
_AS_LAYERS = "layer_order_"

# A path, an array, arrays by input name, a Pillow image, or a list of any of these.
FrameSource: TypeAlias = Any


@dataclass(frozen=True)
class Frames(Sequence[Frame]):
    frames: list[Frame]
    # Whether they came along an axis of their own, which the outputs then have too.
    is_stacked: bool = False
    # The files that they were read from, resolved.
    paths: frozenset[Path] = frozenset()
    # If they came from pictures: each one, its upright width and height, and what was done to all.
    pictures: "Sequence[Picture]" = ()
    picture_sizes: Sequence[tuple[int, int]] = ()
    preparer: "Preparer | None" = None

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, index: Any) -> Any:
        return self.frames[index]


def read_frames(
    source: FrameSource, graph: Graph, preparation: "Preparation | None" = None
) -> Frames:
    """Return at least one frame of real values. `preparation` applies to pictures alone."""
    items = _items(source)
    _check_size(items[0] if isinstance(items[0], Path) else "the input", len(items), graph)
    is_array = [_is_array(item) for item in items]
    paths = frozenset(item.resolve() for item in items if isinstance(item, Path))
    frames: list[Frame] = []
    if not any(is_array):
        from dse.compiler.pictures import open_picture, picture_frame
        from dse.compiler.preparation import preparer

        prepare, name = preparer(graph, preparation), graph.input_terminals[0].layer
        sizes = []
        for picture in map(open_picture, items):
            frames.append({name: picture_frame(picture, prepare)})
            sizes.append(picture.size)
        return Frames(frames, False, paths, items, sizes, prepare)
    if not all(is_array):
        raise InputError("both arrays and pictures were given. Give only one kind.")
    is_stacked = False
    for item in items:
        place = item if isinstance(item, Path) else "the input"
        arrays = _by_input(place, _load(item, graph) if isinstance(item, Path) else item, graph)
        parts = {x.layer: _split(place, array, x, graph) for x, array in arrays}
        counts = {len(part) for part, _ in parts.values()}
        if len(counts) > 1:
            raise InputError(
                f"{place}: the inputs have {' and '.join(map(str, sorted(counts)))} frames. "
                "Give each input the same number."
            )
        _check_size(place, len(frames) + max(counts), graph)
        frames += [{name: parts[name][0][at] for name in parts} for at in range(max(counts))]
        is_stacked |= any(has_axis for _, has_axis in parts.values())
    return Frames(frames, is_stacked, paths)


def read_samples(
    source: FrameSource, graph: Graph, preparation: "Preparation | None" = None
) -> Frames:
    """Return frames from which ranges can be chosen."""
    frames = read_frames(source, graph, preparation)
    if not any(values.any() for frame in frames for values in frame.values()):
        raise InputError("--samples: every value is zero, which shows no range. Give real frames.")
    return frames


def project_samples(
    source: FrameSource | None,
    graph: Graph,
    preparation: "Preparation | None",
    read: Callable[[FrameSource, Graph, "Preparation | None"], Frames] = read_samples,
) -> Frames:
    """Return any samples. A project's drivers follow `preparation` even if none is a picture."""
    frames = Frames([]) if source is None else read(source, graph, preparation)
    if not preparation or frames.preparer:
        return frames
    from dse.compiler.preparation import preparer, reads_picture

    if not reads_picture(graph):
        raise InputError(f"{graph.name} reads no picture. Leave out the picture options.")
    return replace(frames, preparer=preparer(graph, preparation))


def frames_archive(frames: Sequence[Frame], graph: Graph) -> bytes:
    """Return a .npz file from which `read_frames` gives these frames again."""
    stacks = (np.stack([frame[x.layer] for frame in frames]) for x in graph.input_terminals)
    arrays: dict[str, Any] = {f"{_AS_LAYERS}{at}": stack for at, stack in enumerate(stacks)}
    np.savez(data := io.BytesIO(), **arrays)
    return data.getvalue()


def _items(source: FrameSource) -> list[Any]:
    """Return the files and objects in a source. A folder gives its pictures, or else its arrays."""
    if isinstance(source, list | tuple):
        if not source:
            raise InputError("no input was given. Give arrays or pictures.")
        return [item for part in source for item in _items(part)]
    if not isinstance(source, str | os.PathLike):
        if not (_is_array(source) or hasattr(source, "getbands")):
            raise InputError(
                f"cannot read frames from a {type(source).__name__}. "
                "Give a path, a NumPy array, a dictionary of arrays or a Pillow image."
            )
        return [source]
    if not os.path.isdir(path := Path(source)):  # noqa: PTH112 (is_dir raises on a long name)
        return [path]
    from dse.compiler.pictures import PICTURE_SUFFIXES

    files = sorted(each for each in path.glob("[!.]*") if each.is_file())
    pictures = [each for each in files if each.suffix.lower() in PICTURE_SUFFIXES]
    if not (found := pictures or list(filter(_is_array, files))):
        raise InputError(
            f"{path}: the folder has no {', '.join(PICTURE_SUFFIXES)}, .npy or .npz files. "
            "Name the folder that holds them."
        )
    return found


def _is_array(item: object) -> bool:
    if isinstance(item, Path):
        return item.suffix.lower() in (".npy", ".npz") or _starts_as_numpy(item)
    return isinstance(item, np.ndarray | Mapping)


def _starts_as_numpy(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(6) == np.lib.format.MAGIC_PREFIX
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from error


def _check_size(place: object, count: int, graph: Graph) -> None:
    size = sum(x.layer_shape.size for x in graph.input_terminals)
    if count > (most := max(1, min(MAX_FRAMES, MAX_FRAME_VALUES // size))):
        raise InputError(
            f"{place}: {count:,} frames, over the limit of {most:,} for this model. Give fewer."
        )


def _load(path: Path, graph: Graph) -> Array | dict[str, Array]:
    """A .npy file is mapped, so that its shape is checked before its values are read."""
    try:
        loaded = np.load(path, mmap_mode="r")
        if isinstance(loaded, np.ndarray):
            return loaded
        with loaded:
            if sum(entry.file_size for entry in loaded.zip.infolist()) > 8 * MAX_FRAME_VALUES:
                raise InputError(f"{path}: over the limit of 4 GiB unpacked. Give fewer frames.")
            return dict(loaded)
    except InputError:
        raise
    except Exception as error:  # NumPy and zipfile raise many kinds for a damaged file.
        if reason := getattr(error, "strerror", None):
            raise InputError(f"{path}: {reason}. Check the path.") from error
        raise InputError(f"{path}: not arrays of numbers. Save it with numpy.save.") from error


def _by_input(
    place: object, arrays: Array | Mapping[str, Array], graph: Graph
) -> Iterable[tuple[Terminal, Array]]:
    """Arrays go by the inputs' names, or by their order if none has such a name."""
    terminals = graph.input_terminals
    named = arrays if isinstance(arrays, Mapping) else {"": arrays}
    if f"{_AS_LAYERS}0" in named:
        terminals = tuple(Terminal.of(graph[x.layer]) for x in terminals)
    if len(terminals) == 1 and "input" in named and terminals[0].name not in named:
        named = {"": named["input"]}
    missing = [x.name for x in terminals if x.name not in named]
    if not missing:
        return [(x, named[x.name]) for x in terminals]
    if len(missing) == len(terminals) == len(named):
        return zip(terminals, named.values(), strict=True)
    raise InputError(
        f"{place}: holds {len(named)} array(s), but none for the input '{missing[0]}'. "
        f"Save one for each input with numpy.savez, named {', '.join(x.name for x in terminals)}."
    )


def _split(
    place: object, given: Array, terminal: Terminal, graph: Graph
) -> tuple[list[Array], bool]:
    """Return an input's frames, and whether they lay along a new first axis.

    The file's own shape is tried first, then N x C x H x W, where axes of one may be left out.
    """
    array, shape, axis = np.asarray(given), terminal.shape, terminal.batch_axis
    if array.dtype.kind not in "biuf":
        raise InputError(f"{place}: not arrays of numbers. Save them as float32.")
    frame = [size for at, size in enumerate(shape) if at != axis]
    convert: Callable[[Array], Array] = terminal.to_layer
    has_axis = False
    if (
        axis is not None
        and array.ndim == len(shape)
        and np.delete(array.shape, axis).tolist() == frame
    ):
        array = np.moveaxis(array, axis, 0)
    elif array.shape == shape:
        array = array[None]
    elif array.shape[1:] == shape:
        has_axis = True
    elif _fits(array.shape, shape):
        array = array.reshape(-1, prod(shape))
    elif _fits(array.shape, terminal.layer_shape):
        array, convert = array.reshape(-1, *terminal.layer_shape), np.asarray
    else:
        array = np.empty(0)
    if not array.size:
        wanted = ["N" if at == axis else str(size) for at, size in enumerate(shape)]
        raise InputError(
            f"{place}: an array is {'x'.join(map(str, np.shape(given))) or 'one number'}, but the "
            f"model reads {'x'.join(wanted)} as '{terminal.name}'. Save it in that shape, "
            + ("with N frames." if axis is not None else "or many frames along a new first axis.")
        )
    _check_size(place, len(array), graph)
    with np.errstate(over="ignore"):
        frames = [np.array(convert(each), np.float32, order="C") for each in array]
    if not all(np.isfinite(each).all() for each in frames):
        raise InputError(f"{place}: some values are not finite. Remove those frames.")
    return frames, has_axis


def _fits(found: Sequence[int], wanted: Sequence[int]) -> bool:
    wanted, found = ([size for size in sizes if size != 1] for sizes in (wanted, found))
    return wanted in (found, found[1:])
