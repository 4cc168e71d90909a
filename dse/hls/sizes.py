"""What dse writes for a design whose kernel it cannot: its sizes, and a README saying so."""

from dse.design import design_table
from dse.hls import Tool
from dse.hls.text import render
from dse.results import Result


def project_files(result: Result, tool: Tool) -> dict[str, str]:
    table = design_table(result.design)
    sizes = {key: value for key, value in table.items() if type(value) is int}
    return {
        name: render(f"sizes/{name}", result=result, sizes=sizes)
        for name in ("pragmas.h", "README.md")
    }
