"""What a site keeps between its steps, under DIR/private.

The latest upload's state is there, and each earlier one's in a folder of its own below `earlier`,
since that upload may have been sent. A state is never without its study beside it.
"""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from fedsc.atomic import PARTIAL_SUFFIX, write_bytes, write_text
from fedsc.errors import InputError
from fedsc.federation.messages import LocalState, Upload
from fedsc.numerics.points import Array
from fedsc.readers import Table
from fedsc.readers.options import ReadOptions
from fedsc.sites.messages import STATE, reply_attribute
from fedsc.sites.progress import showing_progress
from fedsc.sites.site.ledger import Ledger
from fedsc.sites.site.source import Source
from fedsc.sites.study import Study
from fedsc.storage.hdf5 import (
    FORMAT_VERSION,
    DamagedFileError,
    open_file,
    points_from_arrays,
    points_to_arrays,
    read_attributes,
    read_file,
    store_array,
    streaming_file,
)

_STATE, _STUDY, _ACCOUNT = "state.h5", "study.yaml", "disclosure.txt"
_METHOD, _SENT = "method.", "upload."


@dataclass(frozen=True)
class Noisy:
    """An upload that cannot be made again, and the records that it stands for."""

    upload: Upload
    marks: Array  # of each record
    version: int  # of the file's format, so that the same bytes can be written again


@dataclass(frozen=True)
class Prepared:
    site: str
    study: Study
    floor: int
    source: Source
    upload: str  # its SHA-256
    table: Table  # after preprocessing
    state: LocalState
    noisy: Noisy | None = None


def inputs_key(site: str, study: Study, floor: int, marks: Array) -> str:
    """Of all that an upload follows from, but for its noise. The records' order does not count."""
    parts = [site, study.fingerprint, str(floor), *np.sort(marks)]
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()


class SiteFolder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.upload = root / "upload.h5"
        self.private = root / "private"
        self.state = self.private / _STATE
        self.account = self.private / _ACCOUNT
        self.reply = self.private / "reply.h5"
        self.earlier = self.private / "earlier"
        self.profile_account = self.private / "profile-disclosure.txt"
        self.profiles = self.private / "profiles"
        self._applied = self.private / "applied.txt"
        self._too_small = self.private / "too-small.txt"
        self._staging = self.private / f".next{PARTIAL_SUFFIX}"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Make the folder, and have it alone. Other commands wait their turn."""
        self.private.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.private.chmod(0o700)
        with showing_progress(f"waiting for another command that uses {self.root}"):
            held = FileLock(self.private / ".lock").acquire()
        with held:
            yield

    def stage(self, prepared: Prepared, account: str, upload: memoryview) -> None:
        """Write all that takes room, while the latest upload's files stay as they are."""
        prepared.study.write(self._staging / _STUDY)
        write_text(self._staging / _ACCOUNT, account)
        write_bytes(self._staging / self.upload.name, upload)
        with streaming_file(self._staging / _STATE, STATE, **_attributes(prepared)) as file:
            for name, array in _arrays(prepared).items():
                store_array(file, name, array)

    def promote(self) -> None:
        """Make what was staged the latest."""
        names = {place: _name(kept) for place, kept in self._states(self.private, self._staging)}
        if names.get(self.private, names[self._staging]) != names[self._staging]:
            _move(self.private, self.earlier / names[self.private])
        _move(self._staging, self.private)
        (self._staging / self.upload.name).replace(self.upload)
        shutil.rmtree(self.earlier / names[self._staging], ignore_errors=True)

    def tidy(self, ledger: Ledger) -> None:
        """Remove what a killed run left, which may be a copy of the records, unless it was paid."""
        for _, kept in self._states(self._staging):
            if "inputs" in kept and any(r.digest == kept["upload"] for r in ledger.releases()):
                _move(self._staging, self.earlier / _name(kept))
        shutil.rmtree(self._staging, ignore_errors=True)
        for path in self.private.rglob(f".*{PARTIAL_SUFFIX}"):
            path.unlink()

    def find(self, **wanted: object) -> Prepared | None:
        """The latest state with these attributes, such as `upload` or `inputs`."""
        states = self._states(self.private, *sorted(self.earlier.glob("*/")))
        fitting = (place for place, kept in states if wanted.items() <= kept.items())
        return next(map(_load, fitting), None)

    def require_state(self) -> None:
        if not self.state.exists() and not any(self.earlier.glob(f"*/{_STATE}")):
            raise InputError(
                f"{self.root}: has no private/state.h5; give the folder that "
                "`fedsc site prepare --out` wrote"
            )

    def latest(self) -> Prepared:
        return _load(self.private)

    def latest_upload(self) -> str | None:
        return next((kept["upload"] for _, kept in self._states(self.private)), None)

    def applied(self) -> list[str]:
        """The combinations whose replies were applied here, with the one in use last."""
        in_use = reply_attribute(self.reply, "combination")
        return [*_lines(self._applied), in_use] if in_use else []

    def keep_reply(self, path: Path, combination: str) -> None:
        write_text(self._applied, "\n".join(dict.fromkeys([*self.applied(), combination])) + "\n")
        write_bytes(self.reply, path.read_bytes())

    def was_too_small(self, inputs: str) -> bool:
        return inputs in _lines(self._too_small)

    def note_too_small(self, inputs: str) -> None:
        write_text(self._too_small, "\n".join([*_lines(self._too_small), inputs]) + "\n")

    def _states(self, *places: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
        for place in places:
            try:
                with open_file(place / _STATE, STATE) as file:
                    attributes = read_attributes(file)
            except DamagedFileError:  # it must not stand in the way of a new one
                continue
            yield place, attributes


def _lines(path: Path) -> list[str]:
    return path.read_text().split() if path.exists() else []


def _name(attributes: dict[str, Any]) -> str:
    """Empty uploads are alike, even of different records."""
    return attributes["upload"][:12] + attributes.get("inputs", "")[:4]


def _move(source: Path, target: Path) -> None:
    for name in (_STUDY, _ACCOUNT):
        if (source / name).exists():
            write_bytes(target / name, (source / name).read_bytes())
    target.mkdir(parents=True, exist_ok=True)
    (source / _STATE).replace(target / _STATE)


def _attributes(prepared: Prepared) -> dict[str, Any]:
    site, study, floor, noisy = prepared.site, prepared.study, prepared.floor, prepared.noisy
    attributes = {
        "format_version": FORMAT_VERSION,
        "site": site,
        "study": study.fingerprint,
        "upload": prepared.upload,
        "min_cluster_size": floor,
        "anndata_path": str(prepared.table.anndata_path or ""),
        "source": str(prepared.source.path),
        "options": prepared.source.options.model_dump_json(exclude_defaults=True),
        "stamp": prepared.source.stamp,
    }
    if noisy:
        inputs = inputs_key(site, study, floor, noisy.marks)
        attributes |= {"inputs": inputs, "upload_version": noisy.version}
    return attributes


def _arrays(prepared: Prepared) -> dict[str, Array]:
    table = prepared.table
    arrays = points_to_arrays(table.points)
    arrays |= {"usable": table.usable, "ids": np.array(table.ids, object)}
    optional = {"classes": table.labels, "donors": table.donors, "outcomes": table.outcomes}
    arrays |= {name: array for name, array in optional.items() if array is not None}
    if noisy := prepared.noisy:
        arrays |= {"marks": noisy.marks} | {_SENT + n: a for n, a in noisy.upload.items()}
    return arrays | {_METHOD + name: array for name, array in prepared.state.items()}


def _load(place: Path) -> Prepared:
    arrays, kept = read_file(place / _STATE, STATE)
    study = Study.read(place / _STUDY)
    if study.fingerprint != kept["study"]:
        raise InputError(f"{place / _STUDY}: has changed; run `fedsc site prepare` again")
    table = Table(
        points=points_from_arrays(arrays),
        usable=arrays["usable"],
        ids=arrays["ids"].tolist(),
        features=list(study.features),
        columns=study.columns,
        donors=arrays.get("donors"),
        labels=arrays.get("classes"),
        outcomes=arrays.get("outcomes"),
        summary=f"{place / _STATE}: {len(arrays['ids']):,} records, {len(study.features):,} "
        f"features, prepared as the site {kept['site']!r}",
        anndata_path=Path(kept["anndata_path"]) if kept.get("anndata_path") else None,
    )
    state, sent = (
        {name.removeprefix(start): a for name, a in arrays.items() if name.startswith(start)}
        for start in (_METHOD, _SENT)
    )
    version = kept.get("upload_version", kept["format_version"])
    noisy = Noisy(Upload(sent), arrays["marks"], version) if sent else None
    site, floor, upload = kept["site"], kept["min_cluster_size"], kept["upload"]
    return Prepared(site, study, floor, _source(kept), upload, table, LocalState(state), noisy)


def _source(kept: dict[str, Any]) -> Source:
    if "source" in kept:
        options = ReadOptions.parse(json.loads(kept["options"]))
        return Source(Path(kept["source"]), options, kept["stamp"])
    options = ReadOptions.parse({"layer": kept["layer"] or None})  # all that older states say
    return Source(Path(kept["anndata_path"]) if kept.get("anndata_path") else None, options, "")
