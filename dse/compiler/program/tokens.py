"""The fields that products and norms add to an operation's steps."""

import numpy as np

from dse.compiler.arithmetic import NormNumbers
from dse.compiler.program.packing import first_planes
from dse.compiler.program.pieces import Pieces
from dse.compiler.program.table import Fields
from dse.engines.core.tiling import Tiling
from dse.engines.core.tokens import norm_unit
from dse.graph import Op


def operand_fields(pieces: Pieces, address: int) -> Fields:
    """Return how each piece reads its keys or values, from the map at `address`."""
    cut, part = pieces.cut, pieces.part
    job, design, places = cut.job, cut.design, cut.job.blocks[0].operand
    assert places
    inputs = first_planes(cut.inputs, job.source.channels)
    # A piece that moved inwards must not sum again what the one before it has.
    repeated = (np.arange(len(inputs)) * int(cut.inputs.planes) - inputs)[part]
    outputs = first_planes(cut.outputs, job.target.channels)[pieces.output_piece]
    planes, read_planes, keys = cut.operand_block
    plane, key = inputs[part], outputs * design.lanes
    first, last = repeated, cut.inputs.planes - 1
    if job.product is Op.CONTEXT:
        plane, key = outputs, inputs[part] * design.lanes
        first, last = (
            repeated * design.lanes,
            np.minimum(job.keys - key, (last + 1) * design.lanes) - 1,
        )
    start = np.array(places.starts)[pieces.group] + plane * places.plane_pitch + key
    walk = {
        "start": address + start * design.word_bytes,
        "plane": places.plane_pitch * design.word_bytes,
    }
    return {
        "is_transposed": job.product is Op.SCORES,
        "block": {"words": keys, "last": {"plane": read_planes - 1}, "address": walk},
        "last_key": keys - 1,
        "last_plane": planes - 1,
        "first_term": first,
        "last_term": last,
    }


def norm_fields(cut: Tiling, numbers: NormNumbers, steps_left: int) -> Fields:
    """Return the norm unit's fields, this many steps before it scales a patch."""
    job, widths, lanes = cut.job, cut.design.norm_widths, cut.design.lanes
    reads_all = steps_left > 0 or job.norm == "argmax"
    fields = {
        f"is_{norm_unit(job)}": True,
        "measures": steps_left > 0,
        "finds_total": steps_left == 1,
        "last_pixel": cut.input_pixels - 1,
        "last_plane": (job.norm_planes if reads_all else cut.inputs.planes) - 1,
        "last_lane": ((job.norm_channels if reads_all else 0) - 1) % lanes,
    }
    if job.norm == "argmax":
        return fields
    # A mean's sum starts from the zero point, and from the half that rounds it.
    mean = (2 * numbers.zero << widths.fraction) + 1 << widths.gain - widths.point - 1
    return fields | {
        "has_centre": steps_left < 2 and job.norm != "rms",
        "zero": numbers.zero,
        "gain": numbers.gain,
        "initial": mean if steps_left == 2 else numbers.epsilon,
        "offset": numbers.offset,
    }
