"""Explore many models, boards and settings."""

from pathlib import Path

from dse.search.search import Progress
from dse.study.sweep.plan import Study
from dse.study.sweep.run import Sweep, run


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

    Answers are kept in a file in `out`, or at the database URL `storage`, and a second run does
    only the targets that are unfinished or have changed.
    """
    study = study if isinstance(study, Study) else Study.read(study)
    return run(study, Path(out) if out else None, storage, jobs, scheduler, progress)
