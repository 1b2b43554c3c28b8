"""A site's first step: make the upload, say what it reveals, and keep what the reply will need."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedsc.errors import InputError
from fedsc.federation.messages import LocalState, Upload
from fedsc.federation.round import Round
from fedsc.numerics.points import Array
from fedsc.numerics.threads import use_threads
from fedsc.readers import Table
from fedsc.readers.options import ReadOptions
from fedsc.sites.messages import check_upload, upload_bytes
from fedsc.sites.noise import warn_if_too_small
from fedsc.sites.outputs import check_outputs, check_site_name
from fedsc.sites.progress import showing_progress
from fedsc.sites.site import disclosure
from fedsc.sites.site.folder import Noisy, Prepared, SiteFolder, inputs_key
from fedsc.sites.site.ledger import Ledger, Release, record_marks
from fedsc.sites.study import DEFAULT_FLOOR, Study, check_floor


@dataclass(frozen=True)
class Limits:
    """The site's own, which no study can loosen."""

    floor: int | None = None
    epsilon: float | None = None


def prepare(
    path: Path,
    study_path: Path,
    name: str,
    out: Path,
    options: ReadOptions,
    limits: Limits,
    dry_run: bool = False,
) -> None:
    check_site_name(name)
    own_floor = DEFAULT_FLOOR if limits.floor is None else limits.floor
    check_floor(own_floor)
    study, folder = Study.read(study_path), SiteFolder(out)
    ledger = Ledger(folder.private)
    check_outputs([folder.upload, folder.state, folder.account, ledger.path], [path, study_path])
    floor = max(own_floor, study.floor)
    if floor > study.floor:
        print(f"The study allows groups of {study.floor}; this site's limit of {floor} applies.")
    folder.tidy(ledger)
    if limits.epsilon is not None and not dry_run:
        folder.create()
        ledger.set_limit(limits.epsilon)
    limit = ledger.limit() if limits.epsilon is None else limits.epsilon
    round_ = study.round(min_cluster_size=floor)
    with showing_progress(f"reading {path}"):
        table = study.read_records(path, options)
        marks = record_marks(table.points, table.donors) if study.epsilon else np.empty(0)
        same = folder.find(inputs=inputs_key(name, study, floor, marks)) if study.epsilon else None
        if not same:
            ledger.require_room(study.epsilon, study.delta, limit)
            warn_if_too_small(round_.settings, table, path)
        if dry_run:
            cost = f"ε = {0 if same else study.epsilon:g}" if study.epsilon else "no budget"
            print(f"This was a dry run, and nothing was written. Preparing would spend {cost}.")
            return
        state, upload = _as_before(same, marks) if same else _summarize(round_, name, table, study)
        found = disclosure.audit(
            upload, table.points, table.donors, state["pieces"], round_.settings
        )
    try:
        check_upload(upload, study)
    except InputError as error:
        raise InputError(f"{path}: the server would refuse its upload: {error}") from None

    content = upload_bytes(upload, study, name)
    digest = hashlib.sha256(content).hexdigest()
    release = Release(digest, study.fingerprint)
    if study.epsilon:
        unit = "record" if table.donors is None else "donor"
        release = Release(digest, study.fingerprint, study.epsilon, study.delta, unit)
    before = ledger.releases()
    releases = before if same else [*before, release]
    text = disclosure.account(upload, found, name, release, len(content), releases)
    noisy = Noisy(upload, marks) if study.epsilon else None
    prepared = Prepared(name, study, floor, options.layer, digest, table, state, noisy)
    folder.create()
    # The ledger comes first and the upload last, so that none exists unlisted or without its state.
    try:
        folder.stage(prepared, f"Read {table.summary}\n\n{text}", content)
        if not same:
            ledger.require_room(study.epsilon, study.delta, limit)  # another run may have spent
            ledger.add(release)
        folder.promote()
    finally:
        folder.tidy(ledger)

    print(f"\n{text}\nWrote {folder.upload}, to send, and this account to {folder.account}")
    if same:
        print("These records were prepared before, so it is the same upload, and spent nothing.")
    if any(folder.earlier.glob("*/")):
        print(
            f"Replies to earlier uploads still apply. {folder.earlier} keeps their states, each "
            "with a copy of its records; delete those that are no longer needed."
        )
    round_.notes.warn()
    disclosure.warn_of_risks(found, release, before)


def _summarize(round_: Round, name: str, table: Table, study: Study) -> tuple[LocalState, Upload]:
    with use_threads(1):
        state, upload = round_.summarize(name, table.points, table.donors, bool(study.epsilon))
    if not len(upload["vectors"]):  # then not even a flag may depend on the records
        upload = Upload({field: np.zeros_like(array) for field, array in upload.items()})
    return state, study.as_sent(upload)


def _as_before(same: Prepared, marks: Array) -> tuple[LocalState, Upload]:
    """The records may have come in another order."""
    assert same.noisy
    rows = np.argsort(same.noisy.marks)[np.argsort(np.argsort(marks))]
    moved = {name: same.state[name][rows] for name in ("pieces", "nodes")}
    return LocalState(same.state | moved), same.noisy.upload
