import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def need():
    """Return a check that skips a test for lack of an outside tool; in CI the lack is a failure."""

    def check(found, what):
        if not found:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
        return found

    return check


@pytest.fixture(scope="session")
def shared():
    """The folder of third-party reference files beside the checkout."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs the third-party reference files in ../shared")
    return folder


@pytest.fixture(scope="session")
def darknet(tmp_path_factory):
    """Return a function that writes a Darknet file from an input shape and sections."""

    def write(shape, *sections):
        channels, height, width = shape
        path = tmp_path_factory.mktemp("model") / "net.cfg"
        head = f"[net] channels={channels} height={height} width={width}"
        path.write_text("\n".join(" ".join((head, *sections)).split()) + "\n")
        return path

    return write


@pytest.fixture(scope="session")
def small_model(darknet):
    """A few layers of each common kind, quick to search."""
    return darknet(
        (3, 32, 32),
        "[convolutional] filters=16 size=3 pad=1 activation=leaky batch_normalize=1",
        "[maxpool] size=2 stride=2",
        "[convolutional] filters=24 size=3 pad=1 activation=relu",
        "[convolutional] filters=24 size=1 activation=linear",
        "[shortcut] from=-2",
        "[avgpool] [connected] output=10 activation=linear",
    )


@pytest.fixture
def run_dse(tmp_path):
    """Return a function that runs the installed command in an empty folder."""

    def run(*arguments):
        command = [Path(sys.executable).with_name("dse"), *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    return run
