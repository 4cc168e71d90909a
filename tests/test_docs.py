"""The manual's examples run, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(
    r"^```(\w+)(?: file=(\S+))?(?: needs=(\S+))?\n(.*?)^```", re.MULTILINE | re.DOTALL
)
RUNNERS = {"sh": ["bash", "-euc"], "python": [sys.executable, "-c"]}


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES[1:] if re.search("```(sh|python)", p.read_text())],
    ids=lambda p: p.stem,
)
def test_examples_run(page, tmp_path, need):
    """A block that names a file is written to it; other `sh` and `python` blocks are run.

    A block that needs more than a C++ compiler says so, as in ```sh needs=opencl,yosys.
    """
    (tmp_path / "experiments").symlink_to(ROOT / "experiments")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for kind, name, needs, text in BLOCK.findall(page.read_text()):
        if name:
            (tmp_path / name).write_text(text)
        elif kind in RUNNERS:
            need(*["g++"] * ("make " in text), *filter(None, needs.split(",")))
            command, environment = [*RUNNERS[kind], text], os.environ | {"PATH": path}
            done = subprocess.run(
                command, cwd=tmp_path, env=environment, capture_output=True, text=True
            )
            assert done.returncode == 0, f"{text}\n{done.stderr}"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.stem)
def test_links_lead_to_files_and_headings(page):
    for name, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not heading or heading in anchors(target), f"{name}#{heading}"


def test_the_readme_links_to_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_source_paths_exist(page):
    paths = re.findall(r"`((?:dse|tests|platforms|experiments)/[a-z0-9_./-]*)`", page.read_text())
    assert [path for path in paths if not (ROOT / path).exists()] == []
