"""SCALE-Sim topology files. Rows are independent, so each has an input of its own."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import starmap
from pathlib import Path

from dse.files.errors import InputError
from dse.files.tables import Row, parse_number, read_rows
from dse.graph import Graph, Op, Shape, Window
from dse.graph.builder import GraphBuilder
from dse.importers.cutting import cut
from dse.importers.place import located

CONV_COLUMNS = (
    *("IFMAP Height", "IFMAP Width", "Filter Height", "Filter Width"),
    *("Channels", "Num Filter", "Strides"),
)
GEMM_COLUMNS = ("M", "N", "K")
_SYNONYMS = {
    "layer name": "layer",
    "name": "layer",
    "stride": "strides",
    "stride height": "strides",
}


def read(path: Path, input_shape: Shape | None = None, outputs: Sequence[str] = ()) -> Graph:
    header, rows = _table(path)
    is_gemm = any(column.lower() in header[:3] for column in GEMM_COLUMNS) and not header[6:]
    builder = GraphBuilder()
    for line, (name, *cells) in rows:
        with located(f"{path}: line {line}"):
            (_add_gemm if is_gemm else _add_conv)(builder, name or f"line_{line}", cells, header)
    with located(path):
        graph = cut(builder.finish(path.stem), outputs)
    channels, _, width = first = graph.input_shape
    written = Shape(width, 1, channels) if is_gemm else first
    if input_shape not in (None, written):
        raise InputError(f"{path}: each row fixes its own input size. Leave out --input-shape.")
    return replace(graph, written_input=written)


def _table(path: Path) -> tuple[list[str], list[Row]]:
    """Return the titles of the columns of sizes, if there are any, and the layers' rows."""
    rows = read_rows(path)
    if not any(row.cells[0] for row in rows):
        rows = [Row(line, cells[1:]) for line, cells in rows]
    # A Windows space or unit sign in a title is lost in decoding, and must not hide the title.
    rows[0].cells[:] = [re.sub(r"(?<=[A-Za-z])\ufffd", " ", cell).strip() for cell in rows[0].cells]
    rows = _in_usual_order(rows)
    titles = rows[0].cells[1:]
    has_header = not any(re.fullmatch(r"[\d.,]+", title) for title in titles)
    # A lone cell is a heading, unless it is all that is left of the last row.
    layers = [
        row
        for row in rows[has_header:]
        if row.cells[1:] != titles or not has_header
        if not re.fullmatch("totals?:?", row.cells[0].lower())
        if row.cells[1:] or (row is rows[-1] and re.fullmatch(r"\S*\w\S*", row.cells[0]))
    ]
    if not layers:
        raise InputError(
            f"{path}: no layers found. Give a row for each, with a name and then "
            f"{', '.join(CONV_COLUMNS)}; or a name and then {', '.join(GEMM_COLUMNS)}."
        )
    header = [title.lower() for title in titles] if has_header else []
    return header, _without_thousands_marks(layers)


def _without_thousands_marks(rows: list[Row]) -> list[Row]:
    """1,000 is a thousand if its column has a number without decimals; else it may be 1.000.

    A file of one row has only that row to tell by, and then only a comma is trusted.
    """
    plain = {
        column
        for row in rows
        for column, cell in enumerate(row.cells[1:], 1)
        if re.fullmatch(r"\d+|\d+[.,](?!000)\d{3}", cell)
    }

    def unmarked(column: int, cell: str) -> str:
        is_known = column in plain or (len(rows) == 1 and bool(plain) and "," in cell)
        return re.sub(r"^(\d{1,3})[.,]000$", r"\g<1>000", cell) if column and is_known else cell

    return [Row(line, list(starmap(unmarked, enumerate(cells)))) for line, cells in rows]


def _in_usual_order(rows: list[Row]) -> list[Row]:
    """Follow a header that has exactly the usual titles in another order.

    Height and width alone are never swapped: real files misname them, and SCALE-Sim ignores it.
    """
    titles = [_SYNONYMS.get(title.lower(), title.lower()) for title in rows[0].cells]
    for columns in (GEMM_COLUMNS, CONV_COLUMNS):
        usual = ["layer", *map(str.lower, columns)]
        if set(usual) <= set(titles) and _kinds(titles[: len(usual)]) != _kinds(usual):
            order = [titles.index(title) for title in usual]
            order += [index for index in range(len(titles)) if index not in order]
            return [_reordered(row, order) if row.cells[1:] else row for row in rows]
    return rows


def _reordered(row: Row, order: list[int]) -> Row:
    cells = row.cells + [""] * len(order)
    return Row(row.line, [cells[index] for index in order])


def _kinds(titles: list[str]) -> list[str]:
    return [title.partition(" ")[0] for title in titles]


def _add_conv(builder: GraphBuilder, name: str, cells: list[str], header: list[str]) -> None:
    _check_order(header)
    height, width, rows, columns, channels, filters, stride = _sizes(cells, CONV_COLUMNS)
    # The ninth column may instead hold a sparsity ratio or a batch size.
    has_two_strides = "stride" in "".join(header[7:8]) and "".join(cells[7:8]).partition("#")[0]
    stride_width = _sizes(cells[7:], ("Stride width",))[0] if has_two_strides else stride
    if rows > height or columns > width:
        raise InputError(
            f"the {rows}x{columns} filter is larger than the {height}x{width} input. "
            "Give the input's size with its padding."
        )
    # SCALE-Sim runs a row named ...DP... once for each channel, and rounds output sizes up.
    groups = channels if "DP" in name else 1
    shape = Shape(
        filters * groups, 1 - (rows - height) // stride, 1 - (columns - width) // stride_width
    )
    source = builder.add(f"{name}.input", Op.INPUT, [], Shape(channels, height, width))
    window = Window((rows, columns), (stride, stride_width))
    builder.convolve(name, Op.CONV, source, shape, groups, window=window)


def _add_gemm(builder: GraphBuilder, name: str, cells: list[str], header: list[str]) -> None:
    """An M x K matrix is M pixels of K channels."""
    titles = tuple(title.upper() for title in header[:3])
    columns = titles if set(titles) == set(GEMM_COLUMNS) else GEMM_COLUMNS
    size = dict(zip(columns, _sizes(cells, columns), strict=True))
    source = builder.add(f"{name}.input", Op.INPUT, [], Shape(size["K"], 1, size["M"]))
    builder.add(name, Op.DENSE, [source], Shape(size["N"], 1, size["M"]))


def _check_order(header: list[str]) -> None:
    """Columns count by position, as in SCALE-Sim, since real headers are often misnamed."""
    for word, positions in (("ifmap", (0, 1)), ("channel", (4, 5)), ("stride", (6, 7))):
        found = [index for index, title in enumerate(header) if word in title]
        if found and found[0] not in positions:
            raise InputError(
                f"the header has '{header[found[0]]}' in column {found[0] + 2}. "
                f"Order the columns: Layer name, {', '.join(CONV_COLUMNS)}."
            )


def _sizes(cells: list[str], columns: tuple[str, ...]) -> list[int]:
    if len(cells) < len(columns):
        raise InputError(f"the row ends before {columns[len(cells)]}. Complete it.")
    return list(map(_size, columns, cells))


def _size(column: str, cell: str) -> int:
    text = cell.partition("#")[0].strip()
    with suppress(ValueError):
        # A size is whole, so 1,024 can only be 1024; but 224.000 may be 224.
        size = parse_number(text, {".", ","}, is_count=not re.fullmatch(r"\d+[.,]000", text))
        if size >= 1 and size.is_integer():
            return int(size)
    raise InputError(
        f"{column} cannot be '{cell[:40]}'. Give a whole number above 0, in digits only."
    )
