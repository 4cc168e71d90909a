import csv
import io
import multiprocessing
import os
import shutil
from itertools import count
from pathlib import Path

import numpy as np
import pytest

import dse
from dse import InputError
from dse.files.output import write_file, write_files
from dse.files.tables import to_csv


def shown(folder):
    """The files that a listing shows, with their text."""
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {str(p): (folder / p).read_text() for p in paths if "/." not in f"/{p}"}


def result(word, subfolder="hls"):
    names = ("design.toml", "pareto.csv", f"{subfolder}/Makefile", f"{subfolder}/src/{word}.c")
    return dict.fromkeys(names, word)


def test_nothing_of_the_last_result_stays(tmp_path):
    write_files(tmp_path, result("one") | {"extra.txt": "one", "designs/2.toml": "one"})
    write_files(tmp_path, result("two", "rtl"))
    assert shown(tmp_path) == result("two", "rtl")
    assert not (tmp_path / "hls").exists()


def test_a_project_written_on_its_own_is_replaced_whole_by_a_result_around_it(tmp_path):
    write_files(tmp_path / "hls", {"Makefile": "one", "old/one.c": "one"})
    write_files(tmp_path, result("two"))
    assert shown(tmp_path) == result("two")


def test_what_is_no_part_of_the_result_stays(tmp_path):
    write_files(tmp_path, result("one") | {"hls/samples.npz": "given"})
    write_files(tmp_path / "project", {"Makefile": "another"})
    write_file(tmp_path / "fitted.toml", "board")
    (tmp_path / "hls/notes.txt").write_text("mine")
    write_files(tmp_path, result("two", "rtl"))
    assert shown(tmp_path) == result("two", "rtl") | {
        "hls/samples.npz": "given",
        "project/Makefile": "another",
        "fitted.toml": "board",
        "hls/notes.txt": "mine",
    }


@pytest.mark.parametrize("name", ["design.toml", "hls/src/one.c"])
def test_an_edit_stops_every_write_and_force_backs_it_up(tmp_path, name):
    write_files(tmp_path, result("one"))
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=f"{name}: edited.*--force"):
        write_files(tmp_path, result("two"))
    assert shown(tmp_path) == result("one") | {name: "mine"}
    write_files(tmp_path, result("two"), force=True)
    assert shown(tmp_path) == result("two")
    assert shown(tmp_path / ".dse-replaced") == {f"1/{name}": "mine"}


def test_a_file_is_backed_up_once(tmp_path, caplog):
    for samples in ("day", "night") * 3:
        write_files(tmp_path, {"Makefile": "one", "samples.npz": samples})
    assert shown(tmp_path / ".dse-replaced") == {"1/samples.npz": "day", "2/samples.npz": "night"}
    assert caplog.messages[-1] == f"Moved to {tmp_path}/.dse-replaced/1: samples.npz"


def test_a_single_file_does_not_replace_a_part_of_a_result(tmp_path):
    write_files(tmp_path, result("one"))
    with pytest.raises(InputError, match="part of another result"):
        write_file(tmp_path / "design.toml", "a platform")


def test_build_products_last_only_as_long_as_their_sources(tmp_path):
    write_files(tmp_path, result("one"))
    for folder in (tmp_path / "hls/build", tmp_path / "build"):
        folder.mkdir()
        (folder / "weights.bin").write_text("one")
    for name in ("hls/build/ip/csynth.rpt", "hls/board/pins.xdc"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text("mine")
    write_files(tmp_path, result("one") | {"pareto.csv": "other"})
    write_file(tmp_path / "hls/trace.json", "trace")
    assert (tmp_path / "hls/build/weights.bin").exists()
    write_files(tmp_path, result("two"))
    assert shown(tmp_path) == result("two") | {
        "build/weights.bin": "one",
        "hls/board/pins.xdc": "mine",
        "hls/trace.json": "trace",
    }
    assert shown(tmp_path / ".dse-replaced") == {"1/hls/build/ip/csynth.rpt": "mine"}


def test_what_make_writes_again_needs_no_backup(tmp_path):
    write_files(tmp_path, result("one"))
    (tmp_path / "hls/build/core").mkdir(parents=True)
    for name in ("build/weights.bin", "build/core/Vdse_core.o", "csim"):
        (tmp_path / "hls" / name).write_bytes(b"\x7fELF\2\1\1\0")
    (tmp_path / "hls/board").write_text("#!/bin/sh")
    write_files(tmp_path, result("two", "rtl"))
    assert not (tmp_path / "hls").exists()
    assert shown(tmp_path / ".dse-replaced") == {"1/hls/board": "#!/bin/sh"}


@pytest.mark.parametrize(
    ("changed", "stays"),
    [
        ("board/model.bin", True),
        ("samples.npz", True),
        ("kernel/store.h", False),
        ("board/bitstream.tcl", False),
    ],
)
def test_a_bitstream_lasts_as_long_as_the_hardware(tmp_path, changed, stays):
    project = dict.fromkeys(("Makefile", "board/Makefile", changed), "one")
    write_files(tmp_path, project)
    hardware = {"build/hls/component.xml": "built", "board/build/dse.bit": "built"}
    for name in (*hardware, "build/weights.bin", "board/build/libdse.so"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("built")
    project[changed] = "two"
    write_files(tmp_path, project)
    assert shown(tmp_path) == project | (hardware if stays else {})
    assert (tmp_path / ".dse-replaced/1/board/build/dse.bit").exists() != stays


def write_until(step, stop, folder):
    """Write the second result, and call `stop` in place of one of its renames."""
    steps, move = count(), shutil.move
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shutil, "move", lambda *pair: stop() if next(steps) == step else move(*pair))
        write_files(folder, result("two", "rtl"))


def test_a_failed_write_leaves_the_last_result_whole(tmp_path):
    def fill_the_disk():
        raise OSError(28, "No space left on device")

    write_files(tmp_path, result("one"))
    for step in range(14):
        with pytest.raises(InputError, match="No space left"):
            write_until(step, fill_the_disk, tmp_path)
        assert shown(tmp_path) == result("one")


def test_a_killed_write_mixes_nothing_and_the_next_one_recovers(tmp_path):
    for step in count():
        write_files(folder := tmp_path / str(step), result("one"))
        if not (child := os.fork()):
            try:
                write_until(step, lambda: os._exit(9), folder)
            finally:
                os._exit(0)
        _, status = os.waitpid(child, 0)
        assert len(set(shown(folder).values())) <= 1
        write_files(folder, result("three"))
        assert shown(folder) == result("three")
        if not status:
            break
    assert step > 10


def test_runs_at_once_take_turns(tmp_path):
    with multiprocessing.get_context("fork").Pool(4) as pool:
        pool.starmap(write_files, [(tmp_path, result(str(n))) for n in range(40)], chunksize=1)
    assert shown(tmp_path) == result((tmp_path / "design.toml").read_text())


def test_commands_keep_what_the_user_gave(tmp_path, small_model, run_dse):
    best, design = tmp_path / "best", tmp_path / "best/hls/design.toml"
    found = dse.explore(small_model, "zedboard", engine="tiled", changes={"tn": 4, "tm": 4})
    dse.save(found, best)
    np.save(tmp_path / "frames.npy", np.ones((2, 3, 32, 32)))
    given = design.read_text()
    changes, samples = {"clock_mhz": 50}, tmp_path / "frames.npy"
    dse.emit(small_model, "zedboard", design, best / "hls", samples=samples, changes=changes)
    assert (best / ".dse-replaced/1/design.toml").read_text() == given
    dse.save(found, best)
    assert design.read_text() == given
    assert (best / "hls/samples.npz").exists()

    with pytest.raises(InputError, match="holds an exploration"):
        dse.save(found.best, best)
    simulate = "simulate", small_model, "-p", "zedboard", "-d", "best/design.toml", "--out", "best"
    done = run_dse(*simulate, "--set", "tn=2", "--trace", "best/trace.json", "--force")
    assert "Moved to best/.dse-replaced/1: design.toml" in done.stderr  # It has this one already.
    assert (best / "trace.json").exists()
    dse.save(found.best, best)
    names = {path.name for path in best.rglob("[!.]*") if ".dse-" not in str(path)}
    assert names == {"design.toml", "report.html", "hls", "samples.npz"}


def test_a_folder_that_is_a_file_is_an_error(tmp_path):
    (tmp_path / "taken").write_text("")
    with pytest.raises(InputError, match="taken"):
        write_files(tmp_path / "taken", {"a.txt": "one"})


@pytest.mark.skipif(not Path("/proc").is_dir(), reason="needs a folder that takes no new file")
def test_a_lock_that_cannot_be_made_is_an_error_and_no_wait():
    with pytest.raises(InputError, match="Choose a folder that you can write to"):
        write_file(Path("/proc/out.npz"), b"")
    with pytest.raises(InputError, match="cannot open the database"):
        dse.sweep({"models": "sobel", "platforms": "zybo"}, out="/proc")


def test_csv_cells_cannot_be_formulas():
    text = to_csv([{"name": "=1+1", "ms": -2.5}, {"name": 'a,"b"\n@c'}])
    rows = list(csv.reader(io.StringIO(text)))
    assert rows == [["name", "ms"], ["'=1+1", "-2.5"], ['a,"b"\n@c', ""]]
