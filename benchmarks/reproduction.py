"""Write the config behind docs/reproduction.md: `config/paper`, cut down to fit two cores.

    python benchmarks/reproduction.py > reproduction.yaml
    fedsc run reproduction.yaml

It reads data/coil100.npz and, in EMNIST's place, data/femnist_cropped.npz.
"""

import copy
from typing import Any

import yaml

from fedsc.sweep.bundle import CONFIGS
from fedsc.sweep.config.model import read_config

FILES = {"coil100": "data/coil100.npz", "emnist": "data/femnist_cropped.npz"}
COARSER = {
    "fig4": {"partition.devices": [200, 600, 2000]},
    "fig5": {"data.subspaces": [10, 20, 30, 50], "partition.class_share": [0.1, 0.4, 0.7, 1.0]},
    "fig6": {"partition.devices": [100, 200, 400]},
    "fig7": {"partition.devices": [200, 500, 2000]},
}
SLOW = ("ssc", "ssc-omp", "ensc", "nsn")


def only(experiment: dict[str, Any], methods: list[str]) -> dict[str, Any]:
    return experiment | {
        "methods": {name: experiment["methods"][name] for name in methods},
        "published": [row for row in experiment["published"] if row["method"] in methods],
    }


def experiments() -> dict[str, Any]:
    found = {}
    for name, shipped in read_config(CONFIGS / "paper")["experiments"].items():
        experiment = copy.deepcopy(shipped)
        if name in COARSER:
            experiment["sweep"] |= COARSER[name]
        source = experiment["data"]["source"]
        if source in FILES:
            experiment["data"] = {"source": "file", "path": FILES[source]}
        if source == "emnist":
            # FEMNIST's rarest letters have 200 images, too few to go round without reuse.
            experiment["partition"]["reuse"] = True
            text = experiment["description"].replace("EMNIST", "FEMNIST with reuse")
            experiment["description"] = f"{text} The published values are EMNIST's."
            name = name.replace("emnist", "femnist")
        if name in ("table3-femnist", "table3-coil100"):
            found[name] = only(experiment, [m for m in experiment["methods"] if m not in SLOW])
            found[f"{name}-slow"] = only(experiment, list(SLOW)) | {"seeds": [0]}
        else:
            found[name] = experiment
    return found


if __name__ == "__main__":
    print(yaml.safe_dump({"experiments": experiments()}, sort_keys=False))
