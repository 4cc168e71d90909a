import pytest

import dse


def test_keys_are_read_by_their_stored_names(tmp_path):
    board, design = tmp_path / "board.toml", tmp_path / "design.toml"
    board.write_text('family = "zedboard"\n[host]\nhandover_ns_per_byte = 7\n')
    design.write_text('like = "yolov4t-8x48"\n[datapath]\nfills_sums = false\nsum_bits = 24\n')
    host = dse.load_platform(board).host
    assert host.overhead_ns_per_byte == host.handover_ns_per_byte == 7
    for key in ("host.handover_ns_per_byte", "host.overhead_ns_per_byte"):
        assert dse.load_platform(board, {key: 3}).host.overhead_ns_per_byte == 3
    datapath = dse.load_design(design).datapath
    assert (datapath.presets_accumulators, datapath.accumulator_bits) == (False, 24)


@pytest.mark.parametrize(
    ("key", "bundled", "load"),
    [
        ("like", "xu2022", dse.load_design),
        ("family", "zedboard", dse.load_platform),
        ("base", "k210-dma", lambda path: dse.pipeline(path).run.plan.pipeline),
    ],
)
def test_every_kind_of_file_inherits_alike(key, bundled, load, tmp_path):
    parent, child = tmp_path / "parent.toml", tmp_path / "below/child.toml"
    child.parent.mkdir()
    parent.write_text(f'{key} = "{bundled.upper()}"\ntitle = "Mine"')
    child.write_text(f'{key} = "../parent.toml"')
    own = {"name", "title"}
    assert load(child).model_dump(exclude=own) == load(bundled).model_dump(exclude=own)
    assert (load(parent).title, load(child).title) == ("Mine", "")
    parent.write_text(f'{key} = "below/child.toml"')
    with pytest.raises(dse.InputError, match=f"parent.toml: {key} .* forms a cycle"):
        load(child)
    parent.unlink()
    with pytest.raises(dse.InputError, match=f"child.toml: unknown {key} .* Check the path"):
        load(child)


def test_a_new_name_overrides_the_old_one_that_it_inherits(tmp_path):
    (tmp_path / "old.toml").write_text('family = "zedboard"\n[host]\nhandover_ns_per_byte = 7\n')
    (tmp_path / "new.toml").write_text('family = "old.toml"\n[host]\noverhead_ns_per_byte = 3\n')
    assert dse.load_platform(tmp_path / "new.toml").host.overhead_ns_per_byte == 3


def test_a_design_that_lost_its_engine_says_so():
    with pytest.raises(dse.InputError, match="names no engine and so is tiled: unknown key 'tile'"):
        dse.load_design({"tn": 4, "tm": 4, "clock_mhz": 100, "tile": 2})
