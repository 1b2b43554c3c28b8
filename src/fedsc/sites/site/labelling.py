"""A site's later steps: apply the reply, and label new records."""

from collections.abc import Callable
from pathlib import Path

from fedsc.atomic import write_bytes
from fedsc.errors import InputError, warn
from fedsc.federation.round import Round
from fedsc.numerics.points import Array
from fedsc.numerics.threads import use_threads
from fedsc.readers import Table
from fedsc.readers.labels_file import check_labels_path
from fedsc.readers.options import ReadOptions
from fedsc.sites.messages import answered_upload, read_reply
from fedsc.sites.outputs import check_outputs
from fedsc.sites.progress import showing_progress
from fedsc.sites.records import print_scores, save_labels
from fedsc.sites.site.folder import Prepared, SiteFolder


def apply(root: Path, reply: Path, out: Path) -> None:
    folder = SiteFolder(root)
    prepared = _answered(folder, reply)
    check_outputs([out], filter(None, [reply, prepared.table.anndata_path]))
    check_labels_path(out)
    print(f"Read {prepared.table.summary}")
    labels, confidence = _label(Round.relabel, prepared, prepared.table, reply)
    write_bytes(folder.reply, reply.read_bytes())
    print_scores(prepared.table.labels, save_labels(out, prepared.table, labels, confidence))


def predict(root: Path, path: Path, out: Path, options: ReadOptions) -> None:
    folder = SiteFolder(root)
    prepared = _answered(folder, folder.reply)
    study = prepared.study
    if study.round().method.predict is None:
        raise InputError(f"{study.method} cannot label new records; fed-sc-plus can")
    if not folder.reply.exists():
        raise InputError(f"{root}: has no reply yet; run `fedsc site apply` first")
    check_outputs([out], [path])
    check_labels_path(out)
    options = options.model_copy(update={"layer": options.layer or prepared.layer})
    with showing_progress(f"reading {path}"):
        table = study.read_records(path, options)
    labels, confidence = _label(Round.predict, prepared, table, folder.reply)
    print_scores(table.labels, save_labels(out, table, labels, confidence))


def _answered(folder: SiteFolder, reply: Path) -> Prepared:
    """If the reply fits no state, reading it against the latest says why."""
    return folder.find(upload=answered_upload(reply)) or folder.latest()


def _label(
    step: Callable[..., tuple[Array, Array]], prepared: Prepared, table: Table, path: Path
) -> tuple[Array, Array]:
    state = prepared.state
    pieces = len(state["sizes"]) if "sizes" in state else int(state["pieces"].max()) + 1
    reply, combination = read_reply(path, prepared.study, prepared.site, prepared.upload, pieces)
    print(f"Read {path}: from the combination {combination[:12]}")
    round_ = prepared.study.round(min_cluster_size=prepared.floor)
    try:
        with use_threads(1), showing_progress("labelling the records"):
            result = step(round_, prepared.site, table.points, state, reply)
    except InputError:
        raise
    except (IndexError, KeyError, ValueError) as error:  # only the method knows all the shapes
        raise InputError(
            f"{path}: its arrays do not fit the upload; have the server combine again, with the "
            "same version of fedsc"
        ) from error
    round_.notes.warn()
    if reply.trust < 1:
        warn(
            "the server found no more structure than chance, or found this site unlike the others, "
            "so every confidence is low; ask it for the verdict before you use these labels"
        )
    return result
