"""What a site keeps between its steps, under DIR/private.

The latest upload's state is there, and each earlier one's in a folder of its own below `earlier`,
since that upload may have been sent. A state is never without its study beside it.
"""

import hashlib
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fedsc.atomic import PARTIAL_SUFFIX, write_bytes, write_text
from fedsc.errors import InputError
from fedsc.federation.messages import LocalState, Upload
from fedsc.numerics.points import Array
from fedsc.readers import Table
from fedsc.sites.messages import STATE
from fedsc.sites.site.ledger import Ledger
from fedsc.sites.study import Study
from fedsc.storage.hdf5 import (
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


@dataclass(frozen=True)
class Prepared:
    site: str
    study: Study
    floor: int
    layer: str | None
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
        self.upload = root / "upload.h5"
        self.private = root / "private"
        self.state = self.private / _STATE
        self.account = self.private / _ACCOUNT
        self.reply = self.private / "reply.h5"
        self.earlier = self.private / "earlier"
        self._staging = self.private / f".next{PARTIAL_SUFFIX}"

    def create(self) -> None:
        self.private.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.private.chmod(0o700)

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
            if "inputs" in kept and any(r.upload == kept["upload"] for r in ledger.releases()):
                _move(self._staging, self.earlier / _name(kept))
        shutil.rmtree(self._staging, ignore_errors=True)
        for path in self.private.rglob(f".*{PARTIAL_SUFFIX}"):
            path.unlink()

    def find(self, **wanted: object) -> Prepared | None:
        """The latest state with these attributes, such as `upload` or `inputs`."""
        states = self._states(self.private, *sorted(self.earlier.glob("*/")))
        fitting = (place for place, kept in states if wanted.items() <= kept.items())
        return next(map(_load, fitting), None)

    def latest(self) -> Prepared:
        if not self.state.exists():
            raise InputError(
                f"{self.private.parent}: has no private/state.h5; give the folder that "
                "`fedsc site prepare --out` wrote"
            )
        return _load(self.private)

    def _states(self, *places: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
        for place in places:
            try:
                with open_file(place / _STATE, STATE) as file:
                    attributes = read_attributes(file)
            except DamagedFileError:  # it must not stand in the way of a new one
                continue
            yield place, attributes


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
    return {
        "format_version": study.format_version,
        "site": site,
        "study": study.fingerprint,
        "upload": prepared.upload,
        "min_cluster_size": floor,
        "layer": prepared.layer or "",
        "anndata_path": str(prepared.table.anndata_path or ""),
    } | ({"inputs": inputs_key(site, study, floor, noisy.marks)} if noisy else {})


def _arrays(prepared: Prepared) -> dict[str, Array]:
    table = prepared.table
    arrays = points_to_arrays(table.points)
    arrays |= {"usable": table.usable, "ids": np.array(table.ids, object)}
    if table.labels is not None:
        arrays["classes"] = table.labels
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
        donors=None,
        labels=arrays.get("classes"),
        summary=f"{place / _STATE}: {len(arrays['ids']):,} records, {len(study.features):,} "
        f"features, prepared as the site {kept['site']!r}",
        anndata_path=Path(kept["anndata_path"]) if kept.get("anndata_path") else None,
    )
    state, sent = (
        {name.removeprefix(start): a for name, a in arrays.items() if name.startswith(start)}
        for start in (_METHOD, _SENT)
    )
    noisy = Noisy(Upload(sent), arrays["marks"]) if sent else None
    floor, layer = kept["min_cluster_size"], kept["layer"] or None
    return Prepared(
        kept["site"], study, floor, layer, kept["upload"], table, LocalState(state), noisy
    )
