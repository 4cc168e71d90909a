"""What the kernel keeps on chip, against bytes counted by hand."""

import pytest

import dse

# A channel has a bias of 48 bits, a shift of 8 and two multipliers of 16, in whole values.
VALUE_BYTES, CONSTANT_BYTES, STEP_BYTES = 2, 12, 320


@pytest.fixture
def simulate(tmp_path, design):
    def run(text, **keys):
        path = tmp_path / "model.net"
        path.write_text("format 1\n" + text.replace("; ", "\n"))
        return dse.simulate(path, "zedboard", design(**{"tn": 8, "tm": 8, "tiles": "fixed"} | keys))

    return run


@pytest.mark.parametrize(("channels", "loads"), [(8, 1), (16, 2), (24, 48)])
def test_weights_stay_if_each_block_has_a_buffer_to_itself(simulate, channels, loads):
    """Sixteen tiles each take one block of 8 x 8 weights for every eight input channels."""
    (cost,) = simulate(f"input({channels}, 16, 16); conv(8, 1)", tr=4, tc=4).layers
    values, steps = channels * 16 * 16 + loads * 8 * 8, 16 * channels // 8 + 2
    assert cost.read_bytes == values * VALUE_BYTES + 16 * 8 * CONSTANT_BYTES + steps * STEP_BYTES


def test_a_map_of_one_tile_is_read_once_for_all_output_pieces(simulate):
    (cost,) = simulate("input(16, 10, 10); conv(40, 1)").layers
    values, steps = 16 * 10 * 10 + 16 * 40, 2 * 5 + 2
    assert cost.read_bytes == values * VALUE_BYTES + 40 * CONSTANT_BYTES + steps * STEP_BYTES


def test_only_the_kept_part_of_a_cropped_map_is_made(simulate):
    result = simulate("small = input(8, 4, 4); input(8, 20, 20); conv(8, 1); cut = crop(4, 4)")
    assert [cost.layer.name for cost in result.layers if cost.runs_on == "fused"] == ["cut"]
    assert result.layers[0].write_bytes == 8 * 4 * 4 * VALUE_BYTES
    assert result.layers[0].multiplies == 8 * 8 * 4 * 4


def test_someone_elses_hardware_cannot_claim_that_pass():
    with pytest.raises(dse.InputError, match="passes"):
        dse.simulate("yolov4-tiny", "zedboard", "xu2022", changes={"passes": ["crop"]})
