"""`make csim` on whole networks, on random ones, and on kernels broken on purpose."""

import pytest

import dse
from dse.backends.hls.vendor import vendor_headers


@pytest.fixture(scope="module")
def headers(need):
    need("hls4ml")
    return vendor_headers()


def test_all_of_yolov4_tiny_is_bit_exact(tmp_path, make, design, headers):
    dse.emit("yolov4-tiny", "zedboard", design(), tmp_path)
    made = make(tmp_path, headers=headers, flags="-O2")
    assert made.passed, made.text
    assert "bit-exact" in made.text
    assert "RANDOM (seeded)" in made.text
    assert made.text.count("ok     kernel") == 26  # 21 convolutions, 3 pools, a resize and a join
    assert 0 < made.worst_error < 2e-3


@pytest.mark.parametrize(
    ("file", "keys", "most_error"),
    [
        ("darknet/resnet18.cfg", {"tn": 16, "tm": 16, "port_bits": 128}, 2e-3),
        ("onnx/st_mobilenetv2_dynamic_batch.onnx", {"tn": 4, "tm": 32}, 2e-2),
    ],
)
def test_a_resnet_and_a_mobilenet_are_bit_exact(
    tmp_path, make, design, shared, file, keys, most_error
):
    shape = "3x64x64" if file.endswith(".cfg") else None
    dse.emit(shared / "corpus" / file, "zcu102", design(**keys), tmp_path, input_shape=shape)
    made = make(tmp_path, flags="-O1")
    assert made.passed, made.text
    assert made.worst_error < most_error


@pytest.mark.parametrize(
    ("seed", "precision", "most_error", "has_vendor_types"),
    [
        (6, "int16", 2e-3, False),
        (12, "int16", 2e-3, False),
        (24, "int16", 2e-3, False),
        (1, "int8", 0.15, False),
        (4, "int8", 0.15, True),
        (22, "int8", 0.15, False),
        (5, "fp32", 2e-3, True),
    ],
)
def test_random_layers_on_a_random_design(
    tmp_path, make, random_network, headers, seed, precision, most_error, has_vendor_types
):
    random = random_network(seed)
    design = random.design(precision)
    dse.emit(random.graph(rounds=3), "zcu102", design, tmp_path)
    made = make(tmp_path, headers=headers if has_vendor_types else "none")
    assert made.passed, made.text
    assert "ok     host" not in made.text
    assert made.worst_error < most_error


def test_counted_words_are_the_reported_traffic(tmp_path, make, design):
    project = dse.emit("yolov4-tiny-coal", "zedboard", design(), tmp_path, input_shape="3x32x32")
    rows = [line.split() for line in make(tmp_path).text.splitlines() if "ok     kernel" in line]
    reported = {
        cost.layer.name: cost.read_bytes + cost.write_bytes
        for cost in project.result.layers
        if cost.runs_on == "fabric"
    }
    assert {name: 8 * int(words) for *_, words, name in rows} == reported


@pytest.mark.parametrize(
    ("file", "right", "wrong", "complaint"),
    [
        ("requantize.h", "(x + half) >> shift", "x >> shift", "values are wrong"),
        # These two leave every value right.
        ("walk.h", "++age < ACCUMULATOR_DISTANCE", "++age < 1", "accumulators updated too early"),
        (
            "load.h",
            "    load_inputs<0>(",
            "    load_inputs<0>(load0, job, scaling, step, inputs[0]), load_inputs<0>(",
            "port 0 input bursts",
        ),
    ],
)
def test_a_broken_kernel_fails(
    tmp_path, make, design, random_network, file, right, wrong, complaint
):
    dse.emit(random_network(0).graph(rounds=1), "zedboard", design(), tmp_path)
    path = tmp_path / "kernel" / file
    assert right in path.read_text()
    path.write_text(path.read_text().replace(right, wrong))
    made = make(tmp_path)
    assert made.status != 0
    assert complaint in made.text
    assert ("values are wrong" in made.text) == (complaint == "values are wrong")
