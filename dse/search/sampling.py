"""Let Optuna choose hardware in batches; each trial's buffers and tiles are solved by array."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import optuna

from dse.search.block import Block

_BATCHES = 6
_BATCH_TRIALS = 32


def sample_hardware(blocks: Sequence[Block], seed: int) -> None:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.NSGAIISampler(population_size=_BATCH_TRIALS, seed=seed)
    study = optuna.create_study(sampler=sampler)
    ranges: dict[str, list[float]] = defaultdict(list)
    for block in blocks:
        for key, values in block.table.hardware.items():
            ranges[key] += [values.min(), values.max()]
    for _ in range(_BATCHES):
        trials = [study.ask() for _ in range(_BATCH_TRIALS)]
        places = [_nearest_design(trial, blocks, ranges) for trial in trials]
        for block in blocks:
            block.cost(np.unique(np.array([row for chosen, row in places if chosen is block], int)))
        for trial, (block, row) in zip(trials, places, strict=True):
            study.tell(trial, float(block.bounds[row].min()))


def _nearest_design(
    trial: optuna.Trial, blocks: Sequence[Block], ranges: dict[str, list[float]]
) -> tuple[Block, int]:
    """Most combinations do not fit the chip, so a trial takes the nearest hardware that does."""
    block = blocks[trial.suggest_categorical("structure", range(len(blocks)))]
    distance = np.zeros(len(block.bounds))
    for key, values in block.table.hardware.items():
        low, high = np.log1p([min(ranges[key]), max(ranges[key])])
        distance += np.abs(np.log1p(values) - trial.suggest_float(f"log_{key}", low, high))
    return block, int(distance.argmin())
