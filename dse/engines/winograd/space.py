"""The Winograd designs that a search may offer."""

from dataclasses import replace
from itertools import product, starmap
from typing import Any

from dse.engines.design import Space
from dse.engines.memories import LUTRAM_DEPTH
from dse.engines.tiled.job import job_for
from dse.engines.tiled.space import tiled_spaces
from dse.engines.winograd.error import measured_error
from dse.engines.winograd.form import Form
from dse.engines.winograd.hardware import WinogradHardware, helps
from dse.files.errors import InfeasibleError
from dse.files.settings import validate
from dse.graph import Graph, Precision
from dse.hardware import Platform
from dse.schedule import ceil_div

_TILES, _KERNELS = (2, 4, 6), (2, 3, 5)
_SHARES = (1, 0.5)
_FORM_KEYS = ("precision", "clock_mhz", "tile", "kernel", "max_error")


def winograd_spaces(
    engine: type[WinogradHardware], graph: Graph, platform: Platform, pinned: dict[str, Any]
) -> list[Space]:
    """Return the tiled engine's spaces, once for each form that is accurate and of use."""
    if pinned["precision"] is Precision.FP32:
        return []
    keys = {key: pinned[key] for key in _FORM_KEYS if key in pinned}
    asked = validate(engine, keys | {"tn": 1, "tm": 1}, "--set")
    return [
        replace(
            space,
            structure=space.structure
            | {"tile": [form.tile], "kernel": [form.kernel], "ping_pong": ["all"]},
            hardware=space.hardware | {"winograd_share": _SHARES},
            buffers=space.buffers | {"tr": [16, 32, 64, 128], "weight_depth": _depths(form, asked)},
        )
        for form in _forms(graph, asked)
        for space in tiled_spaces(graph, platform, pinned)
    ]


def _depths(form: Form, asked: WinogradHardware) -> list[int]:
    """Return the whole LUT memories that hold some transformed kernels, twice and four times."""
    least = form.side**2 * max(1, LUTRAM_DEPTH // form.side**2)
    step = asked.words_per_weight * LUTRAM_DEPTH
    return [step * ceil_div(times * least, LUTRAM_DEPTH) for times in (1, 2, 4)]


def _forms(graph: Graph, asked: WinogradHardware) -> list[Form]:
    """For each tile, the smallest kernel that saves the most multiplications."""
    jobs = [(task, job) for task in graph.tasks if task.layer.macs and (job := job_for(task, 1))]
    tiles = [asked.tile] if "tile" in asked.model_fields_set else _TILES
    kernels = [asked.kernel] if "kernel" in asked.model_fields_set else _KERNELS
    errors = {
        form: measured_error(form, asked.precision)
        for form in starmap(Form, product(tiles, kernels))
    }
    if errors[best := min(errors, key=errors.__getitem__)] > asked.max_error:
        raise InfeasibleError(
            f"{best} errs by {errors[best]:.2g} in {asked.precision}, above max_error "
            f"{asked.max_error:g}. Take a smaller tile or kernel, or raise it with --set max_error."
        )
    forms = []
    for tile in tiles:
        savings = {
            form: sum(
                task.layer.macs * (1 - 1 / form.saving(job.window))
                for task, job in jobs
                if helps(form, job)
            )
            for form in (Form(tile, kernel) for kernel in kernels)
            if errors[form] <= asked.max_error
        }
        if any(savings.values()):
            forms.append(max(savings, key=savings.__getitem__))
    return forms
