"""Read a user's text file."""

from pathlib import Path

from dse.files.errors import InputError

MAX_TEXT_BYTES = 4 * 2**20


def read_text(path: Path, max_bytes: int = MAX_TEXT_BYTES, errors: str = "strict") -> str:
    """Return the file's text, without a byte-order mark and with plain line ends."""
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(
                f"{path}: larger than the {max_bytes // 2**20} MiB limit for a text file. "
                "Check that it is the right file."
            )
        return path.read_text(encoding="utf-8-sig", errors=errors)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path}: byte {error.start} is not UTF-8 text. Save the file as UTF-8, "
            "or if it is not text, give it the right suffix."
        ) from error
