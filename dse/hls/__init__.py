"""The Makefile of a project from dse 0.1 runs a module of this name, in the project's folder."""

from pathlib import Path

from dse.files.errors import emit_again

raise SystemExit(f"dse: this project was written by an older dse. {emit_again(Path.cwd())}")
