"""`dse explore`."""

from pathlib import Path
from typing import TYPE_CHECKING

import dse
from dse.cli import options
from dse.cli.printing import print_json, progress_bar

if TYPE_CHECKING:
    from dse.search import Outcome


def explore(
    model: options.Model,
    platform: options.Platform,
    engine: options.Engine = None,
    search: options.Search = "auto",
    seed: options.Seed = 0,
    input_shape: options.InputShape = None,
    assignments: options.Set = None,
    objectives: options.Objective = None,
    min_fps: options.MinFps = None,
    max_watts: options.MaxWatts = None,
    max_dsp: options.MaxDsp = None,
    max_bram: options.MaxBram = None,
    max_lut: options.MaxLut = None,
    lut_percent: options.LutPercent = None,
    bram_percent: options.BramPercent = None,
    dsp_percent: options.DspPercent = None,
    reserve: options.Reserve = None,
    out: options.Out = None,
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """Find the best accelerator, and write its design, report and HLS project."""
    goal = dse.Goal.from_table(options.goal_table(locals()), "options")
    with progress_bar("Searching") as progress:
        found = dse.explore(
            model,
            platform,
            goal=goal,
            engine=engine,
            search=search,
            seed=seed,
            changes=options.changes(assignments),
            input_shape=input_shape,
            progress=progress,
        )
    folder = out or Path("reports", f"{found.best.graph.name}-{Path(platform).stem}")
    paths = dse.save(found, folder, force=force)
    if json:
        print_json(found.to_dict() | {"files": [str(path) for path in paths]})
        return
    from dse.cli.summary import print_files, print_summary

    print_summary(found.best, [("Search", _coverage(*item)) for item in found.outcomes.items()])
    print_files(folder, paths)


def _coverage(engine: str, outcome: "Outcome") -> str:
    if not outcome.best:
        return f"{engine}: none of {outcome.designs:,} designs meets the limits"
    return (
        f"{engine}: {outcome.best.latency_ms:,.4g} ms, proved within {outcome.proved_gap:.1%} of "
        f"the best of {outcome.designs:,} designs ({outcome.designs_costed:,} costed, "
        f"{len(outcome.simulated)} simulated)"
    )
