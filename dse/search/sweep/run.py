"""Run a study's unfinished targets, and gather the rows."""

import json
import re
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dse.files.errors import InputError
from dse.predict.inputs import Progress
from dse.search.sweep.plan import Study
from dse.search.sweep.store import Store
from dse.search.sweep.target import SweepRow, Target, row_label
from dse.search.sweep.workers import on_cluster, on_local_cores

if TYPE_CHECKING:
    import pandas as pd

_FIGURES = (
    *("latency_ms", "fps", "power_w", "energy_mj", "gops", "gops_per_w", "bottleneck"),
    *("throughput_fps", "throughput_power_w", "throughput_bound_by"),
)


@dataclass(frozen=True)
class Sweep:
    """A row for each target, in the study's order."""

    study: Study
    targets: list[Target]
    rows: list[SweepRow]
    # Rows that an earlier run had finished.
    resumed: int

    @property
    def smallest_boards(self) -> dict[str, SweepRow | None]:
        """For each model, the row of the board with least logic that meets the constraints."""

        def size(pair: tuple[Target, SweepRow]) -> tuple[float, ...]:
            chip, best = pair[0].question.platform.chip, pair[1]["best"]
            return chip.lut, chip.dsp, chip.ram_blocks, best["power_w"], best["latency_ms"]

        met = [pair for pair in zip(self.targets, self.rows, strict=True) if pair[1]["best"]]
        found: dict[str, SweepRow | None] = dict.fromkeys(row["model"] for row in self.rows)
        for _, row in sorted(met, key=size):
            found[row["model"]] = found[row["model"]] or row
        return found

    @property
    def notes(self) -> list[str]:
        """What a reader must know before choosing a board."""
        boards = {
            target.question.platform.name: target.question.platform for target in self.targets
        }
        assumed = [name for name, board in boards.items() if board.power.board_idle_is_assumed]
        known = [name for name in boards if name not in assumed]
        which = f"every board but {', '.join(known)}" if known else "every board"
        which = which if len(known) < len(assumed) else ", ".join(assumed)
        return self._advice() + [f"Idle power is assumed for {which}."] * bool(assumed)

    def _advice(self) -> list[str]:
        """Name the options that were never tried on a board that is too slow in every setting."""
        by_board = defaultdict(list)
        for row in self.rows:
            by_board[row["model"], row["platform"]].append(row)
        untried: set[str] = set()
        for rows in by_board.values():
            options = [set(row["try"]) for row in rows if "try" in row]
            if options and not any(row["best"] for row in rows):
                untried |= set.intersection(*options)
        return [f"Where a board falls short, try {' and '.join(sorted(untried))}."] * bool(untried)

    def to_dict(self) -> dict[str, Any]:
        smallest = {model: row and row["platform"] for model, row in self.smallest_boards.items()}
        return {"rows": self.rows, "smallest_board": smallest, "resumed": self.resumed}

    def flat_rows(self) -> list[dict[str, Any]]:
        return [_flat(row) for row in self.rows]

    def frame(self) -> "pd.DataFrame":
        """Return the best design of each target, one to a row."""
        import pandas as pd

        return pd.DataFrame(self.flat_rows())


def sweep(
    study: Study | str | Path,
    *,
    out: str | Path | None = None,
    storage: str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress = lambda fraction: None,
) -> Sweep:
    """Explore every target of a study, on all local cores unless told otherwise.

    Studies are kept in a file in `out`, or at the database URL `storage`, and a second run does
    only the targets that are unfinished or have changed.
    """
    study = study if isinstance(study, Study) else Study.read(study)
    if jobs is not None and jobs < 1:
        raise InputError(f"jobs cannot be {jobs}. Give 1 or more.")
    targets = study.targets()
    store = Store(Path(out) if out else None, storage)
    rows = {target.fingerprint: row for target in targets if (row := store.row(target))}
    resumed = len(rows)
    waiting = {t.fingerprint: t for t in targets if t.fingerprint not in rows}
    # The longest first, so that no worker is left alone with one at the end.
    queue = sorted(
        waiting.values(), key=lambda t: -len(t.question.graph.layers) * t.question.platform.chip.dsp
    )
    mistakes = []
    answers = on_cluster(queue, scheduler) if scheduler else on_local_cores(queue, jobs)
    with closing(answers):
        for target, row in answers:
            trials = row.pop("trials", [])
            if row.pop("is_mistake", False):
                mistakes.append(row["reason"])
            else:
                store.add(target, row, trials)
            # Through JSON, as a stored row comes, so that a resumed sweep gives the same rows.
            rows[target.fingerprint] = json.loads(json.dumps(row))
            progress(len(rows) / len(targets))
    if mistakes and not any(row["best"] for row in rows.values()):
        raise InputError(min(mistakes))
    ordered = [_with_file(rows[t.fingerprint], number) for number, t in enumerate(targets, 1)]
    return Sweep(study, targets, ordered, resumed)


def _with_file(row: SweepRow, number: int) -> SweepRow:
    """Name the file that the row's design is saved in. The number keeps like names apart."""
    words = re.findall(r"[A-Za-z0-9_.]+", f"{row['model'][-40:]} {row_label(row)[:120]}")
    return row | {"file": f"designs/{number}-{'-'.join(words)}.toml" if row["best"] else None}


def _flat(row: SweepRow) -> dict[str, Any]:
    flat = {"model": row["model"], "platform": row["platform"], **row["set"]}
    best = row["best"] or {"resources": {}, "design": {}}
    flat |= {name: best.get(name) for name in _FIGURES}
    flat |= {"reason": row["reason"], "file": row["file"], "warnings": best.get("warnings")}
    members = {f"{name}_ms": time_ms for name, time_ms in row.get("members_ms", {}).items()}
    return {**flat, **members, **best["resources"], **best["design"]}
