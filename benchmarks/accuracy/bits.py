"""ACC against bits sent. Fed-SC's r rises past the number of vectors that Fed-SC+ sends.

Writes fed-sc-plus-bits.png in the working directory.
"""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from benchmarks.accuracy.cases import Shards, chosen, shards
from benchmarks.common import print_row
from fedsc.federation.channel import uplink_bits
from fedsc.numerics.points import Array
from fedsc.numerics.threads import use_threads
from fedsc.reporting.figure_style import figure_style, new_figure, to_png

# For each curve: the method, and the key that is varied with its values.
CURVES = {
    "Fed-SC+, by min_cluster_size": ("fed-sc-plus", "min_cluster_size", (30, 20, 10)),
    "Fed-SC+, by quantize_bits": ("fed-sc-plus", "quantize_bits", (2, 4, 8)),
    "Fed-SC, by r": ("fed-sc", "local_clusters", (3, 4, 6, 9, 12)),
    "Fed-SC (r = 4), by quantize_bits": ("fed-sc", "quantize_bits", (2, 4, 8)),
}
FIXED = {"fed-sc": {"local_clusters": 4, "subspace_dim": 1}, "fed-sc-plus": {}}


def measure(data: Shards, method: str, key: str, values: tuple[int, ...]) -> Array:
    """For each value: vectors and kilobits per device, and ACC."""
    rows, summaries = [], None
    for value in values:
        round_ = data.round(method, **FIXED[method] | {key: value})
        if summaries is None or key not in round_.settings.server_keys:
            summaries = data.summarize(round_)
        uploads = [upload for _, upload in summaries.values()]
        bits = np.mean([uplink_bits(sent, round_.settings.quantize_bits) for sent in uploads])
        vectors = np.mean([len(sent["vectors"]) for sent in uploads])
        rows.append((vectors, bits / 1000, data.accuracy(round_, summaries)))
    return np.array(rows)


def draw(axes: Axes, case: str, curves: dict[str, Array]) -> None:
    for name, rows in curves.items():
        method, key, values = CURVES[name]
        colour = "#0072B2" if method == "fed-sc-plus" else "#D55E00"
        style = "s--" if key == "quantize_bits" else "o-"
        axes.plot(rows[:, 1], rows[:, 2], style, color=colour, label=name, markersize=4)
        for value, place in zip(values, rows[:, 1:], strict=True):
            axes.annotate(str(value), place, (0, 5), textcoords="offset points", ha="center")
    axes.set(title=case, xscale="log", xlabel="kilobits sent per device", ylabel="ACC (%)")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.margins(y=0.12)


def main() -> None:
    cases, seeds = chosen(__doc__, ["coil100/reuse-400", "mnist/devices-100"], 3)
    print_row("Case", "Curve", "Value", "Vectors", "Kilobits", "ACC")
    with figure_style():
        figure = new_figure(4.5 * len(cases), 4)
        for index, case in enumerate(cases):
            trials = []
            for seed in seeds:
                data = shards(case, seed)
                trials.append({name: measure(data, *curve) for name, curve in CURVES.items()})
            curves = {name: np.mean([trial[name] for trial in trials], axis=0) for name in CURVES}
            for name, rows in curves.items():
                for value, row in zip(CURVES[name][2], rows, strict=True):
                    print_row(case, name, value, *row)
            draw(axes := figure.add_subplot(1, len(cases), index + 1), case, curves)
        figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
        Path("fed-sc-plus-bits.png").write_bytes(to_png(figure))


if __name__ == "__main__":
    with use_threads(1):
        main()
