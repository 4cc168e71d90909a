"""What the kernel keeps on chip, against bytes counted by hand."""

import pytest

import dse

# A channel has a bias of 48 bits, and a shift and two multipliers of a word each.
VALUE_BYTES, CONSTANT_BYTES = 2, 12


@pytest.fixture
def simulate(tmp_path, design):
    def run(text, without="", **keys):
        path = tmp_path / "model.net"
        path.write_text("format 1\n" + text.replace("; ", "\n"))
        passes = [name for name in design().passes if name != without]
        sized = design(**{"tn": 8, "tm": 8, "tiles": "fixed", "passes": passes} | keys)
        return dse.simulate(path, "zedboard", sized)

    return run


def fused(result):
    return [cost.layer.name for cost in result.layers if cost.runs_on == "fused"]


@pytest.mark.parametrize(
    ("channels", "ping_pong", "loads"),
    [(8, "all", 2), (8, "none", 1), (16, "inputs", 2), (16, "none", 32), (24, "all", 48)],
)
def test_weights_stay_if_each_block_has_a_buffer_to_itself(simulate, channels, ping_pong, loads):
    """Sixteen tiles each take one block of 8 x 8 weights for every eight input channels."""
    (cost,) = simulate(
        f"input({channels}, 16, 16); conv(8, 1)", tr=4, tc=4, ping_pong=ping_pong
    ).layers
    block_bytes = 8 * 8 * VALUE_BYTES
    assert (
        cost.read_bytes
        == channels * 16 * 16 * VALUE_BYTES + loads * block_bytes + 16 * 8 * CONSTANT_BYTES
    )


def test_a_map_of_one_tile_is_read_once_for_all_output_pieces(simulate):
    (cost,) = simulate("input(16, 10, 10); conv(40, 1)").layers
    assert cost.read_bytes == (16 * 10 * 10 + 16 * 40) * VALUE_BYTES + 40 * CONSTANT_BYTES


SKIP = "input(8, 8, 8); wide = conv(8, 1); small = max_pool(2); other = wide | conv(8, 1)"


def test_a_map_with_another_reader_is_pooled_without_being_read_back(simulate):
    result, apart = simulate(SKIP), simulate(SKIP, without="shared_pooling")
    assert fused(result) == ["small"]
    assert result.layers[0].write_bytes == 8 * (8 * 8 + 4 * 4) * VALUE_BYTES
    assert apart.traffic_bytes - result.traffic_bytes == 8 * (8 * 8 * VALUE_BYTES + CONSTANT_BYTES)


def test_a_pool_stays_apart_if_the_map_is_needed_before_it(simulate):
    text = "input(8, 8, 8); wide = conv(8, 1); other = conv(8, 1); small = wide | max_pool(2)"
    assert fused(simulate(text)) == []


def test_a_gated_map_never_reaches_memory_and_its_multipliers_are_costed(simulate):
    text = "x = input(8, 6, 6); mean = global_avg_pool; gate = multiply(x, mean); conv(8, 1)"
    result, apart = simulate(text), simulate(text, without="gate")
    assert fused(result) == ["gate"]
    assert apart.traffic_bytes - result.traffic_bytes == 8 * (
        2 * 6 * 6 * VALUE_BYTES + CONSTANT_BYTES
    )
    assert result.resources.dsp - apart.resources.dsp == 8


def test_only_the_kept_part_of_a_cropped_map_is_made(simulate):
    result = simulate("small = input(8, 4, 4); input(8, 20, 20); conv(8, 1); cut = crop(4, 4)")
    assert fused(result) == ["cut"]
    assert result.layers[0].write_bytes == 8 * 4 * 4 * VALUE_BYTES
    assert result.layers[0].multiplies == 8 * 8 * 4 * 4


def test_someone_elses_hardware_cannot_claim_these_passes():
    with pytest.raises(dse.InputError, match="passes"):
        dse.simulate("yolov4-tiny", "zedboard", "xu2022", changes={"passes": ["gate"]})
