"""The model that a study may publish, and its use at a site that took no part."""

from pathlib import Path

import numpy as np

from fedsc.atomic import write_bytes
from fedsc.errors import InputError, warn
from fedsc.federation.messages import Reply, ServerState
from fedsc.methods.fed_sc_plus.model import apply_model, published
from fedsc.numerics.points import Array, as_points
from fedsc.numerics.threads import use_threads
from fedsc.readers.labels_file import check_labels_path
from fedsc.readers.options import ReadOptions
from fedsc.sites.embedding import aligned, shared_centres
from fedsc.sites.labels import print_scores, save_labels
from fedsc.sites.messages import MODEL, message_bytes, read_message
from fedsc.sites.outputs import check_outputs
from fedsc.sites.progress import showing_progress
from fedsc.sites.replication import statement
from fedsc.sites.study import Study

MODEL_FILE = "model.h5"


def write_model(
    out: Path, study: Study, state: ServerState, settings: object, **attributes: str
) -> None:
    """Nothing, if the method has no model or the study's replies hold only labels."""
    if arrays := published(state):
        content = message_bytes(
            MODEL,
            arrays | shared_centres(state, settings),
            study,
            design=study.text(),
            **attributes,
        )
        write_bytes(out / MODEL_FILE, content)


def add_true_sizes(source: Path, target: Path, study: Study, sizes: Array) -> None:
    """Into the model in the folder `source`, if any, which knows only the pieces' sizes."""
    if (source / MODEL_FILE).exists():
        arrays, about = read_message(source / MODEL_FILE, MODEL, study)
        kept = {key: about.get(key, "") for key in ("design", "verdict", "combination")}
        arrays["sizes"] = np.pad(sizes, (0, len(arrays["shares"])))[: len(arrays["shares"])]
        write_bytes(target / MODEL_FILE, message_bytes(MODEL, arrays, study, **kept))


def predict(model_path: Path, path: Path, out: Path, options: ReadOptions) -> None:
    model, about = read_message(model_path, MODEL, None)
    study = Study.from_text(str(about.get("design")), model_path)
    check_outputs([out], [model_path, path])
    check_labels_path(out)
    with showing_progress(f"reading {path}"):
        table = study.read_records(path, options)
    points = as_points(table.points, study.is_table)
    try:
        with use_threads(1), showing_progress("labelling the records"):
            applied = apply_model(points, model)
            places = applied.embedding
            places = None if places is None else aligned(places, applied.labels, model)
            lines = statement(points, study, model, applied, str(about.get("verdict")))
    except InputError:
        raise
    except (IndexError, KeyError, ValueError):  # only the method knows all the shapes
        raise InputError(
            f"{model_path}: its arrays do not fit its columns; ask for it again"
        ) from None
    confidence: Array = applied.confidence
    if about.get("verdict") == "none":
        confidence = confidence * np.float32(Reply().distrusted().trust)
        warn("the study found no more structure than chance, so do not interpret its clusters")
    print(f"Wrote {out}: {save_labels(out, table, applied.labels, confidence, places)}")
    print_scores((table, applied.labels))
    print("", *lines, sep="\n")
