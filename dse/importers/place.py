"""Say where in a file an error arose."""

from collections.abc import Iterator
from contextlib import contextmanager

from dse.files.errors import InputError


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put a file or a line in front of any input error raised within."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from error
