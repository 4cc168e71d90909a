"""Put an operation's descriptors into steps, in the order in which the units take their turns."""

import numpy as np

from dse.compiler.program.table import StepFormat, Steps
from dse.compiler.program.units import Units
from dse.engines.core.tokens import measuring_steps


def write_steps(units: Units, form: StepFormat) -> Steps:
    """Piece i is loaded in step i and computed in step i + 1. A store follows a tile's last.

    Tables come in the first step, and a tile's constants as the array starts on it.
    """
    steps, per_tile = form.empty(len(units.pieces) + 2), units.pieces.per_tile
    form.put(steps[:1], **units.tables())
    form.put(steps[:-2], **units.inputs(), **units.weights())
    form.put(steps[1:-1], **units.compute())
    form.put(steps[1:-1:per_tile], **units.channels())
    form.put(steps[per_tile + 1 :: per_tile], **units.store())
    if units.job.staging.stores_twice:
        return _after_unpooled(steps, units, form)
    return _with_measuring(steps, units, form) if measuring_steps(units.job) else steps


def write_setup(units: Units, form: StepFormat) -> Steps:
    """Return the steps that load the weights which a design keeps, and correct them."""
    design, entries = units.design, int(units.cut.weight_entries)
    entry_words = int(units.cut.weight_words) // entries
    form.put(by_piece := form.empty(len(units.pieces)), **units.weights())
    _, pieces = np.unique(units.pieces.weight_span, return_index=True)
    # A piece's weights may fill both halves of the buffer, and a load counts only to one.
    firsts = np.arange(0, entries, design.weight_depth, dtype=np.uint32)
    pieces, firsts = pieces.repeat(len(firsts)), np.tile(firsts, len(pieces))
    counts = np.minimum(design.weight_depth, entries - firsts)
    steps = form.empty(len(pieces) + 1)
    loads, corrections = steps[:-1], steps[1:]
    form.copy_unit("weights", by_piece[pieces], loads)
    for port in range(design.weight_ports):
        loads[f"weights.address.port{port}"] += firsts * entry_words * design.word_bytes
    loads["weights.buffer_address"] += firsts
    loads["weights.is_on"], loads["weights.words"] = True, counts * entry_words
    if design.paired:
        corrections["compute.is_on"] = corrections["compute.has_new_weights"] = True
        corrections["compute.weight.start"] = loads["weights.buffer_address"]
        corrections["compute.last_entry"] = counts - 1
    return steps


def _after_unpooled(pooling: Steps, units: Units, form: StepFormat) -> Steps:
    """Store each tile unpooled, and then pooled in a step in which no other unit works."""
    addresses = units.addresses._replace(target=units.addresses.unpooled)
    steps = write_steps(Units(units.operation, units.numbers, units.cut.unpooled, addresses), form)
    stores = np.flatnonzero(steps["store.is_on"])
    form.copy_unit("store", pooling[stores], pooled := form.empty(len(stores)))
    return np.insert(steps, stores + 1, pooled)


def _with_measuring(steps: Steps, units: Units, form: StepFormat) -> Steps:
    """Put steps before each patch's first, in which only the norm unit reads."""
    count = measuring_steps(units.job)
    measuring = form.empty(len(units.pieces) * count).reshape(-1, count)
    for done in range(count):
        form.put(measuring[:, done], **units.measuring(count - done))
    firsts = np.flatnonzero(units.pieces.output_piece == 0)
    return np.insert(steps, firsts.repeat(count), measuring[firsts].ravel())
