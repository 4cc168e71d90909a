import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dse.files.errors import InputError
from dse.files.tables import SEPARATORS, decimal_marks, parse_number, read_rows

CLEAN = [["name", "ms", "watts"], ["a", "1", "2"]]


def read(folder, text):
    path = folder / "table.csv"
    path.write_bytes(text.encode())
    return read_rows(path)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffname;ms;watts\r\na;1;2\r\n",
        "name\t ms \twatts\t\n\t\t\na\t1\t2",
        "sep=;\nRuns, May\n\nname;ms;watts\n# a note\na;1;2;;",
        'Title,,\n"name", "ms", "watts"\n,,\na,1,2\n\n',
    ],
)
def test_saved_forms_give_the_clean_cells(tmp_path, text):
    assert [row.cells for row in read(tmp_path, text)] == CLEAN


def test_rows_keep_their_line_numbers(tmp_path):
    assert [row.line for row in read(tmp_path, "Title\n\nname,ms,watts\n\na,1,2")] == [3, 5]


def test_a_decimal_comma_is_not_the_separator(tmp_path):
    assert read(tmp_path, "a;b;c\n1,5;2,5;3,5\n1,5;2,5;3,5")[1].cells == ["1,5", "2,5", "3,5"]


def test_an_empty_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"table\.csv: the file has no rows"):
        read(tmp_path, "\n,,\n")


@given(
    st.sampled_from(SEPARATORS),
    st.lists(st.lists(st.text('ab1."', min_size=1), min_size=3, max_size=3), min_size=1),
)
def test_what_the_csv_module_writes_is_read_back(tmp_path_factory, separator, table):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=separator).writerows(table)
    assert [row.cells for row in read_rows(path)] == table


STYLES = st.sampled_from([(",", "."), (".", ","), (" ", ","), ("'", "."), ("", ","), ("", ".")])


def written(value, digits, style):
    return f"{value:,.{digits}f}".translate({ord(","): style[0], ord("."): style[1]})


@given(st.integers(1, 10**9), st.integers(0, 4), STYLES)
def test_any_locale_is_read_once_one_cell_shows_its_decimal_mark(whole, digits, style):
    value = whole / 10**digits
    cell = written(value, digits, style)
    assert parse_number(cell, decimal_marks([cell, written(2.5, 1, style)])) == value


@given(st.integers(0, 10**9), STYLES)
def test_a_count_needs_no_other_cell(count, style):
    assert parse_number(written(count, 0, style), set(), is_count=True) == count


@pytest.mark.parametrize("cell", ["1,234", "nan", "inf", "1.2.3", "12 apples", ""])
def test_what_is_no_number_or_may_be_two_is_refused(cell):
    with pytest.raises(ValueError, match=r"is not a number|may mean 1234 or 1\.234"):
        parse_number(cell, set())
