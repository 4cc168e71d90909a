from typer.testing import CliRunner

from dse.cli import app


def test_cancelled_quantisers_are_counted_but_not_listed(tmp_path):
    path = tmp_path / "pairs.net"
    path.write_text("input(3, 8, 8) | quantize | dequantize | conv(4, 3) | relu")
    table, totals = CliRunner().invoke(app, ["inspect", str(path)]).output.split("\n\n")
    assert table.splitlines()[1].split() == [
        "conv",
        "conv",
        "3x3",
        "+relu",
        "4x8x8",
        "6,912",
        "108",
    ]
    assert "2 quantisers that cancel" in totals
