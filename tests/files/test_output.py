import csv
import io

import pytest

from dse import InputError
from dse.files.output import write_files
from dse.files.tables import to_csv


def test_our_own_files_are_replaced(tmp_path):
    write_files(tmp_path, {"a.txt": "one", "src/old.c": "x", "src/gone/old.c": "x"})
    write_files(tmp_path, {"a.txt": "two", "src/new.c": "y"})
    assert (tmp_path / "a.txt").read_text() == "two"
    assert [path.name for path in tmp_path.glob("src/[!.]*")] == ["new.c"]


def test_an_edit_stops_every_write_until_forced(tmp_path):
    write_files(tmp_path, {"a.txt": "one", "b.txt": "one"})
    (tmp_path / "b.txt").write_text("mine")
    with pytest.raises(InputError, match=r"b\.txt: edited.*--force"):
        write_files(tmp_path, {"a.txt": "two", "b.txt": "two"})
    assert [(tmp_path / name).read_text() for name in ("a.txt", "b.txt")] == ["one", "mine"]
    write_files(tmp_path, {"b.txt": "two"}, force=True)
    assert (tmp_path / "b.txt").read_text() == "two"


def test_a_user_s_files_beside_ours_are_left_alone(tmp_path):
    write_files(tmp_path, {"src/old.c": "x"})
    (tmp_path / "src/old.c").write_text("edited")
    (tmp_path / "src/notes.txt").write_text("mine")
    write_files(tmp_path, {"src/new.c": "y"}, force=True)
    assert {path.name for path in tmp_path.glob("src/[!.]*")} == {"old.c", "notes.txt", "new.c"}


def test_a_folder_that_is_a_file_is_an_error(tmp_path):
    (tmp_path / "taken").write_text("")
    with pytest.raises(InputError, match="taken"):
        write_files(tmp_path / "taken", {"a.txt": "one"})


def test_csv_cells_cannot_be_formulas():
    text = to_csv([{"name": "=1+1", "ms": -2.5}, {"name": 'a,"b"\n@c'}])
    rows = list(csv.reader(io.StringIO(text)))
    assert rows == [["name", "ms"], ["'=1+1", "-2.5"], ['a,"b"\n@c', ""]]
