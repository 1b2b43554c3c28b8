"""The two files that travel. Whoever receives one treats it as untrusted."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fedsc.errors import InputError
from fedsc.federation.messages import Reply, Upload
from fedsc.numerics.points import Array
from fedsc.sites.outputs import check_site_name
from fedsc.sites.study import Study
from fedsc.storage.describe import file_digest
from fedsc.storage.hdf5 import datasets, file_bytes, open_file, read_attributes, write_file
from fedsc.storage.untrusted import require_openable

UPLOAD, REPLY, STATE = "site-upload", "site-reply", "site-state"

MAX_BYTES = 1_000_000_000
MAX_VECTORS = 50_000
_OVERHEAD_BYTES = 100_000  # HDF5's own records take a few thousand
_OTHER_KINDS = {
    STATE: "a site's private file, which must not leave the site; delete this copy, and ask "
    "for its upload.h5",
    UPLOAD: "an upload, not a reply; give the server's <site>.reply.h5",
    REPLY: "a reply, not an upload; give each site's upload.h5",
}


@dataclass(frozen=True)
class Received:
    path: Path
    upload: Upload
    digest: str


def upload_bytes(upload: Upload, study: Study, site: str) -> memoryview:
    arrays, version = dict(sorted(upload.items())), study.format_version
    return file_bytes(UPLOAD, arrays, format_version=version, study=study.fingerprint, site=site)


def write_reply(
    path: Path, reply: Reply, study: Study, site: str, upload: str, combination: str
) -> None:
    write_file(
        path,
        REPLY,
        reply,
        format_version=study.format_version,
        study=study.fingerprint,
        site=site,
        upload=upload,
        combination=combination,
    )


def read_uploads(paths: Sequence[Path], study: Study) -> dict[str, Received]:
    """By site, in order of name."""
    received: dict[str, Received] = {}
    seen: dict[str, Path] = {}
    for path in paths:
        arrays, attributes = _read_message(path, UPLOAD, study)
        try:
            site = check_site_name(attributes.get("site"))
            check_upload(Upload(arrays), study)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        # Names that differ only in case would share a reply file on Windows and macOS.
        if site.casefold() in seen:
            raise InputError(
                f"{path}: the site {site!r} appears twice, also in {seen[site.casefold()]}; give "
                "one upload for each site"
            )
        seen[site.casefold()] = path
        received[site] = Received(path, Upload(arrays), file_digest(path))
    return dict(sorted(received.items()))


def check_upload(upload: Upload, study: Study) -> None:
    vectors, width = upload.get("vectors"), len(study.features)
    if vectors is None:
        raise InputError("it holds no vectors; have the site prepare it again")
    if vectors.dtype != np.float32 or vectors.ndim != 2 or vectors.shape[1] != width:
        raise InputError(
            f"its vectors are {vectors.dtype} of shape {vectors.shape}, but the study needs "
            f"float32 rows of {width} features; have the site prepare it again"
        )
    size = sum(array.nbytes for array in upload.values())
    if len(vectors) > MAX_VECTORS or size > MAX_BYTES - _OVERHEAD_BYTES:
        raise InputError(
            f"it is too large: an upload holds up to {MAX_VECTORS:,} vectors and {MAX_BYTES:,} "
            "bytes; raise min_cluster_size, or use fewer features"
        )
    round_ = study.round()
    round_.method.check_upload(upload, round_.settings)


def answered_upload(path: Path) -> str | None:
    """The SHA-256 that a reply names, unchecked."""
    require_openable(path)
    with suppress(Exception), open_file(path, REPLY) as file:  # `read_reply` says what is wrong
        return str(read_attributes(file)["upload"])
    return None


def read_reply(path: Path, study: Study, site: str, upload: str, pieces: int) -> tuple[Reply, str]:
    """The reply to this very upload, and the server's mark of the combination that made it."""
    arrays, attributes = _read_message(path, REPLY, study)
    if attributes.get("site") != site:
        raise InputError(
            f"{path}: is meant for the site {attributes.get('site')!r:.80}, but this is {site!r}; "
            f"ask for {site}.reply.h5"
        )
    if attributes.get("upload") != upload:
        raise InputError(
            f"{path}: answers another upload than any kept in this folder; send the current "
            "upload.h5, and have the server combine again"
        )
    labels, combination = arrays.get("labels"), str(attributes.get("combination"))
    whole = [array for array in arrays.values() if array.dtype.kind in "iu"]
    if (
        labels is None
        or labels.shape != (pieces,)
        or labels.dtype.kind != "i"
        or any(((array < -1) | (array > MAX_VECTORS)).any() for array in whole)
        or not re.fullmatch("[0-9a-f]{64}", combination)
    ):
        raise InputError(f"{path}: its labels do not fit the upload; have the server combine again")
    return Reply(arrays), combination


def _read_message(path: Path, kind: str, study: Study) -> tuple[dict[str, Array], dict[str, Any]]:
    size = path.stat().st_size if path.is_file() else 0
    if size > MAX_BYTES:
        raise InputError(f"{path}: is too large, {size:,} bytes; the limit is {MAX_BYTES:,}")
    require_openable(path)
    try:
        with open_file(path) as file:
            attributes = read_attributes(file)
            _check_envelope(path, attributes, kind, study)
            stored = datasets(file, path)
            for name, item in stored.items():
                if item.dtype.kind not in "biuf" or not name.isidentifier():
                    raise InputError(f"{path}: {name!r:.80} is not one of our arrays of numbers")
            # We never compress, so the arrays and the file are about as large as each other.
            declared = sum(item.nbytes for item in stored.values())
            if not declared <= size <= declared + _OVERHEAD_BYTES:
                raise InputError(
                    f"{path}: is oversized or altered: its arrays take {declared:,} bytes and the "
                    f"file {size:,}; ask for the file as fedsc wrote it"
                )
            arrays = {name: np.asarray(item[()]) for name, item in stored.items()}
    except InputError:
        raise
    except (KeyError, RuntimeError, TypeError, ValueError, OverflowError, MemoryError):
        raise InputError(f"{path}: is damaged; ask for it again") from None
    for name, array in arrays.items():
        if not np.isfinite(array).all():
            raise InputError(f"{path}: {name} has non-finite values (NaN or infinity); ask again")
    return arrays, attributes


def _check_envelope(path: Path, attributes: dict[str, Any], kind: str, study: Study) -> None:
    found = attributes["fedsc_kind"]
    if found != kind:
        raise InputError(f"{path}: is {_OTHER_KINDS.get(found, f'not a {kind} file')}")
    if attributes.get("study") != study.fingerprint:
        raise InputError(
            f"{path}: belongs to another study ({str(attributes.get('study'))[:12]!r}, not "
            f"{study.fingerprint[:12]!r}); all parties must use the same study file"
        )
