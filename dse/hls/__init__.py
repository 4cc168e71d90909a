"""The Makefile of a project from dse 0.1 runs a module of this name."""

raise SystemExit(
    "dse: this project was written by an older dse. Emit it again: "
    "dse emit MODEL -p PLATFORM -d design.toml --out ."
)
