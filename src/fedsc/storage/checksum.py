"""The checksum of a file that travels: the SHA-256 of all its bytes, with a blank in its own place.

It finds accidents. Whoever changes a file on purpose can also make a new checksum.
"""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fedsc.errors import InputError
from fedsc.numerics.points import Array
from fedsc.storage.hdf5 import file_bytes

SINCE_VERSION = 4
BLANK = "checksum to come".ljust(64, ".")


def sealed_bytes(kind: str, arrays: Mapping[str, Array], **attributes: Any) -> bytes:
    """`file_bytes`, with the attribute `checksum`."""
    blank = bytes(file_bytes(kind, arrays, **attributes | {"checksum": BLANK}))
    return blank.replace(BLANK.encode(), hashlib.sha256(blank).hexdigest().encode(), 1)


def verify(path: Path, checksum: object) -> None:
    """`checksum` is the file's attribute."""
    claimed = str(checksum)
    blank = path.read_bytes().replace(claimed.encode(errors="replace"), BLANK.encode(), 1)
    if hashlib.sha256(blank).hexdigest() != claimed:
        raise InputError(
            f"{path}: is damaged or was changed, since its checksum does not fit; ask for it again"
        )
