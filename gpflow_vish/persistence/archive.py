"""The container: an uncompressed ZIP file that holds a JSON manifest and NumPy arrays."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import IO, Any
from uuid import uuid4
from zipfile import ZIP_STORED, ZipFile, ZipInfo

import numpy as np

FORMAT_VERSION = 4
"""Raise this whenever a field changes its meaning or is added to a kind, and read the old too."""

_MANIFEST = "gpflow_vish.json"
"""The first member. Its name at byte 30 identifies the file, even if the rest is missing."""


class FileFormatError(ValueError):
    """The file is foreign, truncated or damaged, or comes from a later release."""


def write_archive(path: Path, manifest: dict[str, Any], arrays: Sequence[np.ndarray]) -> None:
    text = json.dumps({"format": FORMAT_VERSION, **manifest, "arrays": len(arrays)})
    with _replacing(path) as file, ZipFile(file, "w") as archive:
        archive.writestr(ZipInfo(_MANIFEST), text)
        for position, array in enumerate(arrays):
            with archive.open(ZipInfo(f"{position}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read_archive(path: Path) -> tuple[dict[str, Any], list[np.ndarray]]:
    with path.open("rb") as file:
        head = file.read(30 + len(_MANIFEST))
        if not (b"PK\x03\x04".startswith(head[:4]) and _MANIFEST.encode().startswith(head[30:])):
            raise FileFormatError(f"{path} was not written by gpflow_vish.save.")
        with reported_as_damage(path), ZipFile(file) as archive:
            manifest = json.loads(_read(archive, _MANIFEST))
            if manifest["format"] > FORMAT_VERSION:
                raise FileFormatError(
                    f"{path} has format {manifest['format']}, but this release reads formats up "
                    f"to {FORMAT_VERSION}. Upgrade gpflow_vish."
                )
            members = (_read(archive, f"{position}.npy") for position in range(manifest["arrays"]))
            return manifest, [np.load(BytesIO(member), allow_pickle=False) for member in members]


@contextmanager
def reported_as_damage(path: Path) -> Iterator[None]:
    """Bad bytes can make parsers and constructors raise almost anything. Callers get one error."""
    try:
        yield
    except (FileFormatError, ImportError, MemoryError):
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise FileFormatError(f"{path} is truncated or damaged ({cause}).") from error


def _read(archive: ZipFile, name: str) -> bytes:
    """A member's bytes, once their checksum has been verified."""
    if archive.getinfo(name).compress_type != ZIP_STORED:  # So no member outgrows the file.
        raise ValueError(f"{name} is compressed")
    return archive.read(name)


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    """A new file that takes the place of `path` only when all of it is on the disk."""
    path = path.resolve()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {path.parent} to save {path.name} in.")
    draft = path.with_name(f".{uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if path.exists():
                draft.chmod(path.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:  # The user has never heard of the draft.
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        draft.unlink(missing_ok=True)
