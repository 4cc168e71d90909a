"""Run a study's unfinished targets, and gather the rows."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dse.errors import InputError
from dse.search.search import Progress
from dse.study.sweep.plan import Study
from dse.study.sweep.store import Store
from dse.study.sweep.target import Row, Target
from dse.study.sweep.workers import on_cluster, on_local_cores

if TYPE_CHECKING:
    import pandas as pd

_FIGURES = ("latency_ms", "fps", "power_w", "energy_mj", "gops", "gops_per_w", "bottleneck")


@dataclass(frozen=True)
class Sweep:
    """A row for each target, in the study's order."""

    study: Study
    targets: list[Target]
    rows: list[Row]
    # Rows that an earlier run had finished.
    resumed: int

    @property
    def smallest_boards(self) -> dict[str, Row | None]:
        """For each model, the row of the board with least logic that meets the constraints."""

        def size(pair: tuple[Target, Row]) -> tuple[float, ...]:
            chip, best = pair[0].question.platform.chip, pair[1]["best"]
            return chip.lut, chip.dsp, chip.ram_blocks, best["power_w"], best["latency_ms"]

        met = [pair for pair in zip(self.targets, self.rows, strict=True) if pair[1]["best"]]
        found = {row["model"]: row for _, row in sorted(met, key=size, reverse=True)}
        return {row["model"]: found.get(row["model"]) for row in self.rows}

    def to_dict(self) -> dict[str, Any]:
        smallest = {model: row and row["platform"] for model, row in self.smallest_boards.items()}
        return {"rows": self.rows, "smallest_board": smallest, "resumed": self.resumed}

    def flat_rows(self) -> list[dict[str, Any]]:
        return [_flat(row) for row in self.rows]

    def frame(self) -> "pd.DataFrame":
        """Return the best design of each target, one to a row."""
        import pandas as pd

        return pd.DataFrame(self.flat_rows())


def run(
    study: Study,
    folder: Path | None,
    storage: str | None,
    jobs: int | None,
    scheduler: str | None,
    progress: Progress,
) -> Sweep:
    targets = study.targets()
    store = Store(folder, storage)
    rows = {target.fingerprint: row for target in targets if (row := store.row(target))}
    resumed = len(rows)
    waiting = {t.fingerprint: t for t in targets if t.fingerprint not in rows}
    # The longest first, so that no worker is left alone with one at the end.
    queue = sorted(
        waiting.values(), key=lambda t: -len(t.question.graph.layers) * t.question.platform.chip.dsp
    )
    mistakes = []
    for target, row in on_cluster(queue, scheduler) if scheduler else on_local_cores(queue, jobs):
        if row.pop("is_mistake", False):
            mistakes.append(row["reason"])
        else:
            store.add(target, row)
        # Through JSON, as a stored row comes, so that a resumed sweep gives the very same rows.
        rows[target.fingerprint] = json.loads(json.dumps(row))
        progress(len(rows) / len(targets))
    if mistakes and not any(row["best"] for row in rows.values()):
        raise InputError(min(mistakes))
    return Sweep(study, targets, [rows[target.fingerprint] for target in targets], resumed)


def _flat(row: Row) -> dict[str, Any]:
    flat = {"model": row["model"], "platform": row["platform"], **row["set"]}
    best = row["best"] or {"resources": {}, "design": {}}
    flat |= {name: best.get(name) for name in _FIGURES} | {"reason": row["reason"]}
    members = {f"{name}_ms": time_ms for name, time_ms in row.get("members_ms", {}).items()}
    return {**flat, **members, **best["resources"], **best["design"]}
