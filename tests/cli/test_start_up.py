"""A command loads only what it uses, and only the command line tunes its process."""

import subprocess
import sys

HEAVY = {"amaranth", "jinja2", "moocore", "onnx", "optuna", "pandas", "PIL", "plotly", "scipy"}


def last_line_of(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    return done.stdout.splitlines()[-1]


def test_simulate_loads_no_library_of_the_search_the_reports_or_the_back_ends():
    loaded = last_line_of(
        "import atexit, sys; atexit.register(lambda: print(*sys.modules));"
        "sys.argv = 'dse simulate yolov4-tiny-coal -p zedboard -d xu2022'.split();"
        "from dse.cli import main; main()"
    ).split()
    assert "simpy" in loaded
    assert not HEAVY & set(loaded)


def test_the_library_leaves_the_callers_process_alone():
    assert (
        last_line_of(
            "import gc, os; state = lambda: (gc.get_threshold(), gc.isenabled(), dict(os.environ));"
            "before = state(); import dse, dse.cli; dse.describe_model('sobel');"
            "print(state() == before)"
        )
        == "True"
    )
