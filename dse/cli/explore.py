"""`dse explore`."""

from pathlib import Path

import dse
from dse.cli import options
from dse.cli.printing import print_files, print_json, progress_bar


def explore(
    model: options.Model,
    platform: options.Platform,
    engine: options.Engine = None,
    search: options.Search = "auto",
    seed: options.Seed = 0,
    input_shape: options.InputShape = None,
    outputs: options.Outputs = None,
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
    from dse.files.settings import validate

    goal = validate(dse.Goal, options.goal_table(locals()), "options")
    with progress_bar("Searching") as progress:
        found = dse.explore(
            model,
            platform,
            goal=goal,
            engine=engine,
            search=search or "auto",
            seed=seed or 0,
            changes=options.changes(assignments),
            input_shape=input_shape,
            outputs=outputs,
            progress=progress,
        )
    folder = out or Path("reports", f"{found.best.graph.name}-{Path(platform).stem}")
    arguments = [model, "-p", platform, *(["--input-shape", input_shape] if input_shape else [])]
    arguments += [f"--outputs={outputs}"] if outputs else []
    arguments += [f"--set={text}" for text in assignments or () if text.startswith("platform.")]
    paths = dse.save(found, folder, force=force, arguments=arguments)
    if json:
        print_json(found.to_dict() | {"files": [str(path) for path in paths]})
        return
    from dse.cli.summary import from_page, print_summary
    from dse.report.front import coverage_table

    print_summary(found.best, [("Search", from_page(coverage_table(found)))])
    print_files(folder, paths)
