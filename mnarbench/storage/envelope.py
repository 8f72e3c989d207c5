"""The envelope around every stored JSON document: its format, software versions and checksum."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from mnarbench._utils.hashing import hash_bytes
from mnarbench.errors import InputError
from mnarbench.storage.migration import requires_checksum, upgrade_content
from mnarbench.storage.portable_paths import make_paths_absolute, make_paths_portable
from mnarbench.storage.software import get_software_versions

FORMAT = 2
FITS_DIRECTORY = "_fits"  # in the results directory, beside the runs


class NewerFormatError(InputError):
    """A file that a later version of this package wrote."""


class InvalidFileError(Exception):
    """A file that must not be read as data. The message gives the reason."""


class _FormatHeader(msgspec.Struct):
    format: int


class Envelope[T](_FormatHeader):
    """A stored JSON document.

    Attributes:
        run: The identity of the run, or the key of the fit, that the file belongs to.
        versions: Of the software that wrote it, by name.
        content: The stored value.
        checksum: Of `run` and `content`.
    """

    run: str
    versions: dict[str, str]
    content: T
    checksum: str = ""


def encode_envelope(content: object, owner_id: str, directory: Path) -> bytes:
    """The JSON of an `Envelope` with `content`, for a file of the run `owner_id` in `directory`."""
    try:
        encoded = msgspec.json.encode(content)
        msgspec.json.decode(encoded, type=type(content))
    except (msgspec.MsgspecError, UnicodeError) as error:
        raise InputError(f"this run has a value that cannot be stored: {error}") from None
    encoded = make_paths_portable(encoded, directory)
    checksum = hash_bytes(owner_id.encode() + encoded)
    envelope = Envelope(FORMAT, owner_id, get_software_versions(), msgspec.Raw(encoded), checksum)
    return msgspec.json.encode(envelope)


def decode_envelope[T](
    data: bytes, content_type: type[T], path: Path, owner_id: str | None
) -> Envelope[T]:
    """Undo `encode_envelope`.

    Args:
        data: The envelope's JSON.
        content_type: The type of its content.
        path: The file that it was read from.
        owner_id: The run that it must belong to, or None for any.
    """
    stored_format = msgspec.json.decode(data, type=_FormatHeader).format
    if stored_format > FORMAT:
        raise NewerFormatError(
            f"{path} has format {stored_format}, and this mnarbench reads up to {FORMAT}. "
            f"Upgrade mnarbench to open it."
        )
    envelope: Envelope[Any] = msgspec.json.decode(data, type=Envelope[msgspec.Raw])
    encoded = msgspec.json.format(envelope.content, indent=-1)
    is_checked = envelope.checksum or requires_checksum(envelope.versions)
    if is_checked and envelope.checksum != hash_bytes(envelope.run.encode() + encoded):
        raise ValueError("the checksum differs")
    if owner_id is not None and envelope.run != owner_id:
        raise InvalidFileError("it belongs to another run")
    encoded = make_paths_absolute(upgrade_content(encoded, envelope.versions), path.parent)
    envelope.content = msgspec.json.decode(encoded, type=content_type)
    return envelope


@contextmanager
def convert_read_errors() -> Iterator[None]:
    """Turn any failure to read or decode a stored file into `InvalidFileError`."""
    try:
        yield
    except NewerFormatError, InvalidFileError, MemoryError:
        raise
    except Exception:  # zipfile, NumPy and msgspec raise a dozen exception types between them.
        raise InvalidFileError("it is damaged, or not mnarbench's") from None


def read_envelope[T](path: Path, content_type: type[T], owner_id: str | None) -> Envelope[T]:
    """`decode_envelope` for the file at `path`. Raises `InvalidFileError` if it is unusable."""
    with convert_read_errors():
        return decode_envelope(path.read_bytes(), content_type, path, owner_id)
