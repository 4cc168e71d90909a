"""Move a layer's constants to where a view's values lie."""

from functools import partial

import numpy as np

from dse.graph import Layer, Op, Parameters
from dse.graph.executor.functions import Array
from dse.graph.passes.maps import Loader, Maps
from dse.graph.passes.views import View, compact

# It hides a key as well as the least float does, and its square is still a float.
_LEAST_BIAS = -1e9
# No trained bias is this low, and the mildest mask in use, Swin's, is twice as low.
_MASK_BIAS = -50


def has_constant(layer: Layer) -> bool:
    return layer.op is Op.ELEMENTWISE and len(layer.inputs) == 1


def applied(maps: Maps, old: Layer, view: View) -> Layer | None:
    """Apply a function of one tensor to the view's whole source, if its constants allow that."""
    source, shape = view.source, view.source.output_shape
    if old.op is Op.ACTIVATION:
        return maps.like(old, [source], shape)
    if old.op is Op.BATCH_NORM and old.coefficients:
        return maps.scaled(source, old.coefficients[0], old.coefficients[1], old.name)
    given = _constants(old)
    by_channel = _scattered(given, (view.channel,), (shape.channels,))
    if by_channel and (old.op is Op.BATCH_NORM or old.function in ("add", "multiply")):
        vectors = {"scale": np.ones(shape.channels), "bias": np.zeros(shape.channels)} | by_channel
        loader: Loader = old.parameters and partial(dict, vectors)
        changes = {"op": Op.BATCH_NORM, "function": "", "view": None}
        return maps.like(old, [source], shape, parameters=loader, **changes)
    only_adds = given.keys() <= {"scale", "bias"} and (given.pop("scale", np.ones(1)) == 1).all()
    whole = only_adds and _scattered(given, (view.channel, view.pixel), (shape[0], shape.pixels))
    if not whole:
        return None
    constant, is_known = whole["bias"].reshape(shape), bool(old.parameters)
    if source.op is Op.ADD_CONSTANT:
        is_known &= bool(source.parameters)
        constant = constant + source.load_parameters().get("constant", 0)
        source = maps.source_of(source)
    loader = partial(dict, constant=constant) if is_known else None
    return maps.add(old.name, Op.ADD_CONSTANT, [source], shape, parameters=loader)


def levelled(maps: Maps, scores: Layer) -> Layer:
    """Take each query's greatest bias off its others, so that a mask never hides all its keys."""
    given = scores.load_parameters() if scores.op in (Op.ADD_CONSTANT, Op.BATCH_NORM) else {}
    constant = given.get("constant")
    # A mask that is the same for every query has become a bias, which would take up the range.
    if "bias" in given and np.all(given["scale"] == 1) and np.min(given["bias"]) < _MASK_BIAS:
        constant = np.broadcast_to(np.reshape(given["bias"], (-1, 1, 1)), scores.output_shape)
    if constant is None:
        return scores
    constant = constant - np.nan_to_num(constant.max(0), neginf=0)
    constant = np.where(np.isinf(constant), constant, constant.clip(_LEAST_BIAS))
    loader: Loader = partial(dict, constant=constant)
    source, name = maps.source_of(scores), f"{scores.name}/levelled"
    changes = {"op": Op.ADD_CONSTANT, "coefficients": (), "parameters": loader}
    return maps.like(scores, [source], scores.output_shape, name=name, **changes)


def _constants(old: Layer) -> Parameters:
    """Return arrays that broadcast over the layer. Values that the file lacks are all different."""
    if old.op is Op.BATCH_NORM:
        unknown = {"scale": np.arange(old.output_shape.channels)}
        given = old.parameters() if old.parameters else unknown
        return {name: np.reshape(vector, (-1, 1, 1)) for name, vector in given.items()}
    name = {"add": "bias", "multiply": "scale"}.get(old.function, "constant")
    if old.parameters:
        return {name: old.parameters()["constant"]}
    dims = old.view or old.output_shape
    return {name: np.arange(np.prod(dims)).reshape(dims)}


def _scattered(given: Parameters, places: tuple[Array, ...], dims: tuple[int, ...]) -> Parameters:
    """Return each array by place, or nothing if two values that differ would share one."""
    found = {}
    for name, constant in given.items():
        values, *at = np.broadcast_arrays(constant, *map(compact, places))
        found[name] = np.zeros(dims, np.float32)
        found[name][tuple(at)] = values
        if not np.array_equal(found[name][tuple(at)], values.astype(np.float32)):
            return {}
    return found
