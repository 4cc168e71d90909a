"""What a streaming design's figures assume."""

from dse.engines.stream.hardware import Kernel


def assumptions(kernel: Kernel) -> list[str]:
    design, stages = kernel.design, kernel.filter.computed
    notes = [f"Input pixels are taken as unsigned {design.precision.bits}-bit whole numbers."]
    if any(stage.recipe.is_rounded for stage in stages):
        notes[0] += " Every stage rounds its result to a whole number."
    if any(stage.recipe.coefficients for stage in stages) and not design.constant_weights:
        notes.append(
            "The model has no weights, so the host gives them, and their sums saturate to a pixel."
        )
    notes += [
        f"A result of 1 from {stage.layer.function} is stored as {stage.recipe.gain}."
        for stage in stages
        if stage.recipe.gain > 1
    ]
    if design.frames_overlap:
        notes.append("The time is that from frame to frame, with several frames in flight.")
    return list(dict.fromkeys(notes)) + _link(kernel)


def _link(kernel: Kernel) -> list[str]:
    design, link = kernel.design, kernel.platform.link
    if not link or design.data_path == "streams":
        return []
    sent, fetched = (
        sum(map(kernel.stored_word_bytes, stages)) / design.pixels_per_clock
        for stages in (kernel.filter.inputs, kernel.filter.outputs)
    )
    is_duplex = link.duplex_gb_s and (design.strips > 1 or design.frames_overlap)
    turns = f"both at once, {link.duplex_gb_s:g} GB/s in all" if is_duplex else "in turn"
    return [
        f"PCIe is assumed to carry {sent:g} B a pixel to the card at {link.to_card_gb_s:g} GB/s "
        f"and {fetched:g} B back at {link.to_host_gb_s:g} GB/s, {turns}."
    ]
