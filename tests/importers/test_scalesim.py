import pytest

from dse.files.errors import InputError
from dse.importers import load_model

HEADER = (
    "Layer name,IFMAP Height,IFMAP Width,Filter Height,Filter Width,Channels,Num Filter,Strides"
)


@pytest.fixture
def load(tmp_path):
    def load(text, shape=None):
        path = tmp_path / "model.csv"
        path.write_bytes(text.encode())
        return load_model(path, shape)

    return load


@pytest.mark.parametrize(
    ("text", "shape", "macs"),
    [
        (f"{HEADER},\nc,8,10,3,3,2,4,2,", (4, 4, 5), 20 * 9 * 8),
        (f"{HEADER},Stride width\nc,8,10,3,3,2,4,2,1", (4, 4, 8), 32 * 9 * 8),
        (f"{HEADER},Sparsity\nc,8,10,3,3,2,4,2,2:4", (4, 4, 5), 20 * 9 * 8),
        (f"{HEADER},batch size\nc,8,10,3,3,2,4,2,1", (4, 4, 5), 20 * 9 * 8),
        (f"{HEADER}\nc_DP,5,5,3,3,6,1,1", (6, 3, 3), 9 * 9 * 6),
        ("c,8.0,10,3,3,2,4,2 # no header", (4, 4, 5), 20 * 9 * 8),
        ("Layer,M,N,K,\ng,5,6,7,", (6, 1, 5), 210),
        ("K,N,M,Layer\n7,6,5,g\n7,6,5,Total", (6, 1, 5), 210),
        (",".join(HEADER.split(",")[::-1]) + "\n2,4,2,3,3,10,8,c", (4, 4, 5), 20 * 9 * 8),
        ("layer;m;k;n\ng;5;6;7", (7, 1, 5), 210),
    ],
)
def test_row_sizes(load, text, shape, macs):
    graph = load(text)
    assert (graph.output_shapes, graph.macs) == ([shape], macs)


def test_rows_are_independent_and_may_share_a_name(load):
    graph = load(f"{HEADER}\nc,4,4,1,1,2,3,1\nSecond part\n{HEADER}\nc,9,9,1,1,5,1,1")
    assert graph.outputs == ("c", "c_2")
    assert graph["c_2"].input_shape == (5, 9, 9)


def test_input_shape_may_only_confirm_the_first_row(load):
    assert load("Layer,M,N,K\ng,5,6,7", "5x7").written_input == (5, 1, 7)
    with pytest.raises(InputError, match="Leave out --input-shape"):
        load("Layer,M,N,K\ng,5,6,7", "3x8x8")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER, "no layers found"),
        (f"{HEADER}\nc,8,8,3,3,2,4,1\nd,8,8,3", "line 3: the row ends before Filter Width"),
        (f"{HEADER}\nc,8,8,3,3,2,4,1\nCon", "line 3: the row ends before IFMAP Height"),
        (f"{HEADER}\nc,8,8,3,3,2,4,0", "line 2: Strides cannot be '0'"),
        (f"{HEADER}\nc,8,8,3,3,1.000,4,1", "Channels cannot be '1.000'"),
        (f"{HEADER}\nc,2,8,3,3,2,4,2", "3x3 filter is larger than the 2x8 input"),
        (f"{HEADER}\nc,9999999,9999999,3,3,2,4,2", "over the limit"),
        ("n,Channels,a,b,c,d,e,f\nc,8,8,3,3,2,4,1", "'channels' in column 2"),
    ],
)
def test_faults_are_named(load, text, message):
    with pytest.raises(InputError, match=f"model.csv: .*{message}"):
        load(text)


@pytest.mark.parametrize("cell", ["1,024", "1.024", "1 024", "1.024E+03", "1024,00", "1024.000"])
def test_sizes_may_be_formatted_by_a_spreadsheet(tmp_path, cell):
    path = tmp_path / "gemm.csv"
    path.write_text(f"Layer;M;N;K\na;{cell};2;3")
    assert load_model(path).macs == 1024 * 6


def test_a_size_with_two_readings_is_refused(tmp_path):
    path = tmp_path / "gemm.csv"
    path.write_text("Layer;M;N;K\na;224.000;2;3")
    with pytest.raises(InputError, match=r"M cannot be '224\.000'.* digits only"):
        load_model(path)


@pytest.mark.parametrize(
    "rows",
    [
        'Conv3,14,14,1,1,1024,2048,1,\nFC,1,1,1,1,2048,"1,000",1,',
        'FC6,1,1,1,1,8,"4,096",1\nFC,1,1,1,1,2048,"1,000",1',
        "Conv3,14,14,1,1,1024,2048,1\nFC,1,1,1,1,2048,1.000,1",
        'FC,1,1,1,1,2048,"1,000",1',
    ],
)
def test_a_round_thousand_is_told_by_its_column(load, rows):
    assert load(f"{HEADER}\n{rows}").layers[-1].output_shape.channels == 1000


def test_a_column_of_three_decimals_is_not_taken_for_thousands(load):
    with pytest.raises(InputError, match="Num Filter cannot be '64,000'"):
        load(f'{HEADER}\na,8,8,1,1,3,"64,000",1\nb,8,8,1,1,3,"32,000",1')


def test_a_table_may_be_pasted_with_its_code_fence(load):
    assert load("```\nLayer,M,N,K\nfc,2,3,4\n```\n").macs == 24


def test_a_windows_space_does_not_hide_a_title(tmp_path):
    (path := tmp_path / "gemm.csv").write_bytes("Layer,N\xa0,M,K\na,5,7,3".encode("cp1252"))
    assert load_model(path).output_shapes[0] == (5, 1, 7)
