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
