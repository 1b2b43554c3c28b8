"""Reading what a file would tell its receiver."""

from pathlib import Path

from fedsc.errors import InputError
from fedsc.methods.fed_sc_plus.uploads import piece_means
from fedsc.readers.names import counted
from fedsc.sites.messages import read_uploads
from fedsc.sites.outputs import check_outputs, write_csv
from fedsc.sites.study import Study

_SIZE = "size"


def write_values(path: Path, study_path: Path, out: Path) -> None:
    study = Study.read(study_path)
    (received,) = read_uploads([path], study).values()
    upload = received.upload
    vectors = upload["vectors"]
    sizes = upload["sizes"].tolist() if "sizes" in upload else [""] * len(vectors)
    what = "each piece's size and means"
    if "centre" in upload:
        vectors = piece_means(upload)
    elif "owners" in upload:  # a piece may have several axes
        sizes = [sizes[owner] for owner in upload["owners"]]
    if "centre" not in upload:
        what = "the vectors as they are sent, which are directions and have no unit"
    elif study.epsilon and study.kind != "table":
        what += ", of records scaled to length 1"
    check_outputs([out], [path, study_path], f"{_SIZE},")
    if out.suffix.lower() != ".csv":
        raise InputError(f"{out}: --values writes a CSV file; end its name in .csv")
    rows = ([size, *means] for size, means in zip(sizes, vectors.tolist(), strict=True))
    write_csv(out, [_SIZE, *study.features], rows)
    print(f"Wrote {out}: {counted(len(vectors), 'row')}, with {what}")
