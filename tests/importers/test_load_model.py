import pytest

from dse.files.errors import InputError
from dse.graph import Shape
from dse.importers import READERS, load_model, parse_shape


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        ("3x416x320", Shape(3, 416, 320)),
        (" 3 X 4 X 5 ", Shape(3, 4, 5)),
        ("3,4,5", Shape(3, 4, 5)),
        ("16x20", Shape(16, 1, 20)),
        ("640", Shape(640, 1, 1)),
    ],
)
def test_shapes_as_people_type_them(text, shape):
    assert parse_shape(text) == shape


@pytest.mark.parametrize("text", ["", "3x0x4", "3x-1x4", "1x3x4x4", "3x4.5x4", "3x" + "9" * 5000])
def test_bad_shape_shows_the_form(text):
    with pytest.raises(InputError, match="such as 3x416x416"):
        parse_shape(text)


def test_unknown_name_suggests_the_nearest():
    with pytest.raises(InputError, match="Did you mean 'yolov4-tiny'"):
        load_model("yolo4-tiny")


def test_unknown_suffix_lists_the_known(tmp_path):
    (tmp_path / "model.pt").write_text("x")
    with pytest.raises(InputError, match=r"model\.pt: not a kind.*\.onnx"):
        load_model(tmp_path / "model.pt")


@pytest.mark.parametrize("suffix", READERS)
@pytest.mark.parametrize("content", [b"", b"some words\nand more\n", bytes(range(256))])
def test_empty_and_foreign_files_get_one_line_naming_the_file(tmp_path, suffix, content):
    path = tmp_path / f"model{suffix}"
    path.write_bytes(content)
    with pytest.raises(InputError) as error:
        load_model(path)
    assert str(error.value).startswith(str(path))
    assert "\n" not in str(error.value)


def test_a_4k_frame_is_accepted_and_an_absurd_one_is_not():
    assert load_model("sobel", "1x2160x3840").macs == 2 * 9 * 2160 * 3840
    with pytest.raises(InputError, match="over the limit"):
        load_model("sobel", "1x1000000x1000000")


def test_a_format_without_tensors_is_cut_at_layers():
    graph = load_model("yolov4-tiny", outputs=["stem2", "stem1.leaky_relu"])
    assert [each.name for each in graph.output_terminals] == ["stem2", "stem1.leaky_relu"]
    assert graph.macs == 208 * 208 * 32 * 27 + 104 * 104 * 64 * 32 * 9
    with pytest.raises(InputError, match=r"'stem_2'\. The nearest names are 'stem2'"):
        load_model("yolov4-tiny", outputs="stem_2")


def test_a_darknet_cut_leaves_out_what_is_unsupported(tmp_path):
    path = tmp_path / "tail.cfg"
    path.write_text("[net]\nwidth=4\nheight=4\nchannels=1\n[maxpool]\nsize=2\nstride=2\n[lstm]\n")
    assert load_model(path, outputs="maxpool_0").output_shapes == [(1, 2, 2)]


@pytest.mark.parametrize("pool", ["avg_pool([1, 3], 3, padding=1)", "max_pool(2, 2, padding=2)"])
def test_a_window_wholly_in_padding_is_refused(pool, tmp_path):
    (tmp_path / "pool.net").write_text(f"input(3, 8, 8)\n{pool}\n")
    with pytest.raises(InputError, match=r"line 2: .*wholly in the padding"):
        load_model(tmp_path / "pool.net")
