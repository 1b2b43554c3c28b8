"""EMNIST (Cohen, Afshar, Tapson and van Schaik, 2017), from its official IDX files."""

import gzip
import math
import struct
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO

import numpy as np

from fedsc.datasets.downloads import Archive, archive_files
from fedsc.errors import InputError
from fedsc.numerics.points import Array

ARCHIVE = Archive(
    "https://biometrics.nist.gov/cs_links/EMNIST/gzip.zip",
    "fb9bb67e33772a9cc0b895e4ecf36d2cf35be8b709693c3564cea2a019fcda8e",
    561753746,
)

# name -> (images, classes)
SPLITS = {
    "byclass": (814255, 62),
    "bymerge": (814255, 47),
    "balanced": (131600, 47),
    "letters": (145600, 26),
    "digits": (280000, 10),
    "mnist": (70000, 10),
}

_SIDE = 28


def read_emnist(path: Path, split: str) -> tuple[Array, Array]:
    """Upright uint8 images (N, 28, 28) and labels from 0: the training part, then the test part.

    `path` is the zip archive, or a folder with its files, gzipped or not.
    """
    if split not in SPLITS:
        raise InputError(f"data.split: EMNIST has no {split!r}; choose from {', '.join(SPLITS)}")
    path = Path(path)
    images, labels = [], []
    with archive_files(path) as files:
        for part in ("train", "test"):
            stem = f"emnist-{split}-{part}"
            images.append(_read_idx(path, files, f"{stem}-images-idx3-ubyte", (_SIDE, _SIDE)))
            labels.append(_read_idx(path, files, f"{stem}-labels-idx1-ubyte", ()))
            if len(images[-1]) != len(labels[-1]):
                raise InputError(
                    f"{path}: {stem} has {len(images[-1])} images but {len(labels[-1])} labels; "
                    "get the archive again"
                )
    classes = np.concatenate(labels).astype(np.int64) - (split == "letters")  # it counts from 1
    if ((classes < 0) | (classes >= SPLITS[split][1])).any():
        raise InputError(f"{path}: some labels are not those of {split}; get the archive again")
    upright = np.empty((len(classes), _SIDE, _SIDE), np.uint8)
    np.concatenate([stored.transpose(0, 2, 1) for stored in images], out=upright)
    return upright, classes


def _read_idx(
    path: Path, files: Mapping[str, Callable[[], IO[bytes]]], name: str, item: tuple[int, ...]
) -> Array:
    """An IDX file of unsigned bytes whose items have the shape `item`."""
    open_file = files.get(name) or files.get(f"{name}.gz")
    if open_file is None:
        raise InputError(
            f"{path}: there is no {name}.gz in it; set data.path to EMNIST's gzip.zip or its "
            "unpacked folder"
        )
    with open_file() as file:
        content = file.read()
    if content.startswith(b"\x1f\x8b"):  # browsers unzip without renaming, so the name is no guide
        content = gzip.decompress(content)
    start = 8 + 4 * len(item)
    count = max(len(content) - start, 0) // math.prod(item)
    header = struct.pack(f">{start // 4}I", 0x801 + len(item), count, *item)
    if content[:start] != header or len(content) != start + count * math.prod(item):
        raise InputError(f"{path}: {name} is cut short or is not EMNIST's; get the archive again")
    return np.frombuffer(content, np.uint8, offset=start).reshape(count, *item)
