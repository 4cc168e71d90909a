import json

from typer import Typer
from typer.testing import CliRunner

from dse.cli.inspect import inspect


def run(*arguments):
    app = Typer()
    app.command()(inspect)
    result = CliRunner().invoke(app, [str(argument) for argument in arguments])
    assert result.exit_code == 0
    return result.stdout


def test_json_lists_every_layer_but_the_input():
    report = json.loads(run("sobel", "--input-shape", "1x10x20", "--json"))
    assert report["input_shape"] == [1, 10, 20]
    assert report["output_shapes"] == [[1, 10, 20]] * 2
    assert (report["macs"], report["weights"]) == (3600, 18)
    assert [(layer["name"], layer["macs"]) for layer in report["layers"]] == [
        ("convx", 1800),
        ("convy", 1800),
        ("magnitude", 0),
        ("direction", 0),
    ]


def test_table_shows_what_is_fused_and_the_totals(tmp_path):
    path = tmp_path / "small.net"
    path.write_text("input(3, 8, 8)\nstem = conv(4, 3, 2) | relu\nhalf = split(2, 0)")
    assert [" ".join(line.split()) for line in run(path).splitlines()] == [
        "Layer Work Output MACs Weights",
        "stem conv 3x3/2 +relu 4x4x4 1,728 108",
        "half slice in place 2x4x4",
        "",
        "small: 3x8x8 to 2x4x4",
        "1,728 MACs, 108 weights",
        "Peak activation memory: 512 bytes in int16",
    ]


def test_a_name_is_not_markup(tmp_path):
    path = tmp_path / "model.csv"
    path.write_text("Layer,M,N,K\n[/bold]:cat:,1,2,3")
    assert "[/bold]:cat:" in run(path)


def test_cancelled_quantisers_are_counted_but_not_listed(tmp_path):
    path = tmp_path / "pairs.net"
    path.write_text("input(3, 8, 8) | quantize | dequantize | conv(4, 3) | relu")
    table, totals = run(path).split("\n\n")
    assert table.splitlines()[1].split()[1:] == ["conv", "3x3", "+relu", "4x8x8", "6,912", "108"]
    assert "2 quantisers that cancel" in totals
