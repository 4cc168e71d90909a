"""The scores of the RTL core come from today's model, and so can fail."""

import pytest

from dse.accuracy.validation import core
from dse.engines.core import schedule, size
from dse.hardware import load_platform


@pytest.fixture
def few_networks(monkeypatch):
    builds = core.core_builds
    kept = {"cycles": 2, "networks": 0}
    monkeypatch.setattr(core, "core_builds", lambda table: builds(table)[: kept.get(table)])


def worst(name):
    return max(abs(each.error) for each in core.core_comparisons()[name])


def test_a_changed_schedule_moves_the_score(few_networks, monkeypatch):
    assert worst("core_cycles_ideal") < 0.01
    monkeypatch.setattr(schedule, "_COMPUTE_CYCLES", 60)
    assert worst("core_cycles_ideal") > 0.02


def test_a_changed_size_term_moves_the_score(few_networks, monkeypatch):
    monkeypatch.setattr(size, "_transforms", lambda design, kind: 0)
    assert worst("core_lut") > 0.15


def test_the_stored_constants_are_the_fit_of_the_tables():
    builds = core.core_builds("sizes")
    assert len(builds) >= 20
    assert len({build.row["design"] for build in core.core_builds("cycles")}) >= 50
    fitted, stored = core._fit(builds, "xc7"), size.measured().xc7
    assert stored.lut == pytest.approx(fitted.lut, abs=0.002)
    assert stored.ff == pytest.approx(fitted.ff, abs=0.002)


def test_every_routed_core_closes_timing_at_the_highest_clock_offered():
    routed = [build["routed_mhz"] for build in core.core_builds("ecp5") if build.row["routed_mhz"]]
    chip = load_platform("ecpix-5").chip
    assert min(routed) > size.supported_clock_mhz(chip) >= chip.clock_mhz
