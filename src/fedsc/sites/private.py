"""What a site keeps between its steps, under DIR/private."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from fedsc.atomic import write_text
from fedsc.errors import InputError
from fedsc.federation.messages import LocalState
from fedsc.readers import Table
from fedsc.sites.messages import STATE
from fedsc.sites.study import Study
from fedsc.storage.hdf5 import (
    points_from_arrays,
    points_to_arrays,
    read_file,
    store_array,
    streaming_file,
)

_METHOD = "method."


@dataclass(frozen=True)
class Prepared:
    site: str
    study: Study
    floor: int
    layer: str | None
    upload: str  # its SHA-256
    table: Table  # after preprocessing
    state: LocalState


class SiteFolder:
    def __init__(self, root: Path) -> None:
        self.upload = root / "upload.h5"
        self.private = root / "private"
        self.state = self.private / "state.h5"
        self.study = self.private / "study.yaml"
        self.account = self.private / "disclosure.txt"
        self.releases = self.private / "releases.tsv"
        self.reply = self.private / "reply.h5"

    def create(self) -> None:
        self.private.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.private.chmod(0o700)

    def save(self, prepared: Prepared) -> None:
        table = prepared.table
        arrays = points_to_arrays(table.points)
        arrays |= {"usable": table.usable, "ids": np.array(table.ids, object)}
        if table.labels is not None:
            arrays["classes"] = table.labels
        arrays |= {_METHOD + name: array for name, array in prepared.state.items()}
        with streaming_file(
            self.state,
            STATE,
            site=prepared.site,
            study=prepared.study.fingerprint,
            upload=prepared.upload,
            min_cluster_size=prepared.floor,
            layer=prepared.layer or "",
            anndata_path=str(table.anndata_path or ""),
        ) as file:
            for name, array in arrays.items():
                store_array(file, name, array)
        prepared.study.write(self.study)

    def load(self) -> Prepared:
        if not self.state.exists():
            raise InputError(
                f"{self.private.parent}: has no private/state.h5; give the folder that "
                "`fedsc site prepare --out` wrote"
            )
        arrays, kept = read_file(self.state, STATE)
        study = Study.read(self.study)
        if study.fingerprint != kept["study"]:
            raise InputError(f"{self.study}: has changed; run `fedsc site prepare` again")
        table = Table(
            points=points_from_arrays(arrays),
            usable=arrays["usable"],
            ids=arrays["ids"].tolist(),
            features=list(study.features),
            donors=None,
            labels=arrays.get("classes"),
            summary=f"{self.state}: {len(arrays['ids']):,} records, {len(study.features):,} "
            f"features, prepared as the site {kept['site']!r}",
            anndata_path=Path(kept["anndata_path"]) if kept.get("anndata_path") else None,
        )
        own = {n.removeprefix(_METHOD): a for n, a in arrays.items() if n.startswith(_METHOD)}
        floor, layer = kept["min_cluster_size"], kept["layer"] or None
        return Prepared(kept["site"], study, floor, layer, kept["upload"], table, LocalState(own))

    def log_release(self, digest: str, study: str) -> int:
        """Returns how many different uploads this folder has held before."""
        lines = ["prepared\tupload\tstudy"]
        if self.releases.exists():
            lines = self.releases.read_text().splitlines()
        others = sum(digest not in line for line in lines[1:])
        if others == len(lines) - 1:
            lines.append(f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}\t{digest}\t{study}")
            write_text(self.releases, "\n".join(lines) + "\n")
        return others
