"""COIL-100 dealt out in this process, exactly as `fedsc run` deals it for Table III."""

from pathlib import Path

import numpy as np

from fedsc.datasets.partitions import Partition, draw_records
from fedsc.federation.seeds import stream
from fedsc.numerics.images import as_pixels, jitter
from fedsc.numerics.points import Array

TABLE_III = {
    "devices": 400,
    "classes_per_device": [2, 4],
    "points_per_class": 50,
    "reuse": True,
    "jitter": 0.5,
}


def deal(
    data: Path, seed: int, objects: int = 100, **changes: object
) -> tuple[list[Array], Array, Array]:
    """The devices' points, and each point's class and source image, from the first `objects`."""
    with np.load(data) as file:
        labels = np.unique(file["labels"], return_inverse=True)[1]
        images, labels = file["images"][labels < objects], labels[labels < objects]
    partition = Partition.parse(TABLE_III | changes)
    draws = draw_records(partition, labels, None, seed)
    devices = []
    for device, draw in enumerate(draws):
        pixels = as_pixels(images[draw.records])
        if partition.jitter:
            jitter(pixels, partition.jitter, stream(seed, "jitter", str(device)))
        devices.append(pixels.reshape(len(pixels), -1))
    records = np.concatenate([draw.records for draw in draws])
    return devices, labels[records], records
