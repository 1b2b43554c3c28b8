"""What a site does: prepare an upload, apply the reply, and label new records."""

import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np

from fedsc.atomic import write_bytes, write_text
from fedsc.errors import FedSCWarning, InputError
from fedsc.federation.messages import Upload
from fedsc.federation.round import Round
from fedsc.numerics.points import Array
from fedsc.numerics.threads import use_threads
from fedsc.readers import Table
from fedsc.readers.labels_file import check_labels_path
from fedsc.readers.options import ReadOptions
from fedsc.sites.disclosure import NEAR_COPY, account, audit
from fedsc.sites.messages import check_upload, read_reply, write_upload
from fedsc.sites.outputs import check_outputs, check_site_name
from fedsc.sites.private import Prepared, SiteFolder
from fedsc.sites.records import print_scores, read_records, save_labels
from fedsc.sites.study import DEFAULT_FLOOR, Study, check_floor
from fedsc.storage.describe import file_digest


def prepare(
    path: Path, study_path: Path, name: str, out: Path, options: ReadOptions, limit: int | None
) -> None:
    """`limit` is the site's own floor, which no study can lower."""
    check_site_name(name)
    limit = DEFAULT_FLOOR if limit is None else limit
    check_floor(limit)
    study, folder = Study.read(study_path), SiteFolder(out)
    check_outputs(
        [folder.upload, folder.state, folder.account, folder.releases], [path, study_path]
    )
    floor = max(limit, study.floor)
    if floor > study.floor:
        print(f"The study allows groups of {study.floor}; this site's limit of {floor} applies.")
    table = read_records(path, options, study.features, study.preprocess)
    round_ = study.round(min_cluster_size=floor)
    with use_threads(1):
        state, upload = round_.summarize(name, table.points, table.donors)
        if not len(upload["vectors"]):  # then not even a flag may depend on the records
            upload = Upload({field: np.zeros_like(array) for field, array in upload.items()})
        found = audit(upload, table.points, table.donors, state["pieces"], floor)
    try:
        check_upload(upload, study)
    except InputError as error:
        raise InputError(f"{path}: the server would refuse its upload: {error}") from None

    # The upload appears last, so that none exists without its account and its state.
    folder.create()
    pending = folder.private / "upload.pending"
    write_upload(pending, upload, study, name)
    digest = file_digest(pending)
    text = account(upload, found, name, study.fingerprint, pending.stat().st_size, digest)
    folder.upload.unlink(missing_ok=True)
    folder.save(Prepared(name, study, floor, options.layer, digest, table, state))
    write_text(folder.account, f"Read {table.summary}\n\n{text}")
    earlier = folder.log_release(digest, study.fingerprint)
    pending.replace(folder.upload)

    print(f"\n{text}\nWrote {folder.upload}, to send, and this account to {folder.account}")
    round_.notes.warn()
    if earlier:
        _warn(
            f"this upload differs from {earlier} prepared here before, because the data or the "
            "settings changed. Two releases can be compared, and their difference can reveal "
            "single records: if an earlier one has left the site, get approval before sending this"
        )
    if not len(upload["vectors"]):
        _warn(f"the site has fewer than {floor} {found.unit}, so its upload is empty")
    if found.closeness > NEAR_COPY:
        _warn(
            f"a vector is almost a single record (similarity {found.closeness:.4f}); look for "
            "near-copies among the records, or raise --min-cluster-size"
        )


def apply(root: Path, reply: Path, out: Path) -> None:
    folder = SiteFolder(root)
    prepared = folder.load()
    check_outputs([out], filter(None, [reply, prepared.table.anndata_path]))
    check_labels_path(out)
    print(f"Read {prepared.table.summary}")
    labels, confidence = _label(Round.relabel, prepared, prepared.table, reply)
    write_bytes(folder.reply, reply.read_bytes())
    print_scores(prepared.table.labels, save_labels(out, prepared.table, labels, confidence))


def predict(root: Path, path: Path, out: Path, options: ReadOptions) -> None:
    folder = SiteFolder(root)
    prepared = folder.load()
    study = prepared.study
    if study.round().method.predict is None:
        raise InputError(f"{study.method} cannot label new records; fed-sc-plus can")
    if not folder.reply.exists():
        raise InputError(f"{root}: has no reply yet; run `fedsc site apply` first")
    check_outputs([out], [path])
    check_labels_path(out)
    options = options.model_copy(update={"layer": options.layer or prepared.layer})
    table = read_records(path, options, study.features, study.preprocess)
    labels, confidence = _label(Round.predict, prepared, table, folder.reply)
    print_scores(table.labels, save_labels(out, table, labels, confidence))


def _label(
    step: Callable[..., tuple[Array, Array]], prepared: Prepared, table: Table, path: Path
) -> tuple[Array, Array]:
    pieces = int(prepared.state["pieces"].max()) + 1
    reply, combination = read_reply(path, prepared.study, prepared.site, prepared.upload, pieces)
    print(f"Read {path}: from the combination {combination[:12]}")
    round_ = prepared.study.round(min_cluster_size=prepared.floor)
    try:
        with use_threads(1):
            result = step(round_, prepared.site, table.points, prepared.state, reply)
    except InputError:
        raise
    except (IndexError, KeyError, ValueError) as error:  # only the method knows all the shapes
        raise InputError(
            f"{path}: its arrays do not fit the upload; have the server combine again, with the "
            "same version of fedsc"
        ) from error
    round_.notes.warn()
    return result


def _warn(message: str) -> None:
    warnings.warn(message, FedSCWarning, stacklevel=3)
