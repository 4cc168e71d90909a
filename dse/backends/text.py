"""Render templates, and keep users' names harmless inside C, Tcl, make and Markdown."""

import re
from functools import cache
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, PrefixLoader, StrictUndefined

_TAG = re.compile("{[{%#]")


def plain(text: object) -> str:
    """Return text that is safe in a one-line comment of any emitted language, and in Markdown."""
    return re.sub(r"[^A-Za-z0-9 _.,:+=/()-]", "_", str(text))


def identifier(text: object) -> str:
    """Return a name that is safe as a C identifier, a Tcl word, a make target and a file name."""
    return re.sub(r"[^A-Za-z0-9]|^(?=[0-9]|$)", "_", str(text))


def c_string(text: object) -> str:
    """Return a C string literal. Octal escapes end after three digits, unlike hexadecimal ones."""
    data = str(text).encode(errors="replace")
    escaped = (chr(byte) if plain(chr(byte)) == chr(byte) else f"\\{byte:03o}" for byte in data)
    return '"' + "".join(escaped) + '"'


def render(template: str, *packages: str, **values: Any) -> str:
    """Fill a template from the first of the packages' `templates` folders that has it."""
    environment = _environment(packages)
    assert environment.loader
    source, *_ = environment.loader.get_source(environment, template)
    # Most of the drivers' sources have no tag, and compiling them would only take time.
    return environment.get_template(template).render(values) if _TAG.search(source) else source


def template_names(*packages: str) -> list[str]:
    """Return the paths of all the packages' own templates."""
    return sorted(
        {name for package in packages for name in PackageLoader(package).list_templates()}
    )


@cache
def _environment(packages: tuple[str, ...]) -> Environment:
    loaders = {package: PackageLoader(package) for package in (*packages, "dse.backends")}
    environment = Environment(
        # A template extends the one that it hides by naming it as "package:path".
        loader=ChoiceLoader([PrefixLoader(loaders, ":"), *loaders.values()]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        # Each template runs once, so folding its constants costs more than it saves.
        optimized=False,
    )
    environment.filters.update(plain=plain, identifier=identifier, c_string=c_string)
    return environment
