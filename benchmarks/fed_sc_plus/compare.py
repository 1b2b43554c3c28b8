"""ACC of the config's methods, of Fed-SC+ with `reply: labels`, and of `n_clusters: auto`."""

import numpy as np
from cases import Shards, chosen, print_row, shards, trials

from fedsc.federation.messages import Reply
from fedsc.numerics.threads import use_threads


def baseline(data: Shards, case: str, name: str) -> float:
    settings = trials()[case, name].settings.model_dump(exclude={"n_clusters"})
    round_ = data.round(name, **settings | {"local_clusters": data.most_classes})
    return data.finish(round_, data.summarize(round_))[0]


def trial(case: str, seed: int) -> tuple[list[float], tuple[int, int]]:
    """The table's scores, then the true and the estimated L."""
    data = shards(case, seed)
    round_ = data.round()
    summaries = data.summarize(round_)
    replies, _ = round_.combine({name: sent for name, (_, sent) in summaries.items()})
    # The server clusters alike for both kinds of reply.
    bare = {name: Reply(labels=reply["labels"]) for name, reply in replies.items()}
    estimated, count = data.finish(data.round(n_clusters="auto"), summaries)
    scores = [data.score(round_, summaries, kind) for kind in (replies, bare)]
    others = [baseline(data, case, name) for name in ("fed-sc", "k-fed")]
    return [*scores, estimated, *others], (data.classes, count)


def main() -> None:
    cases, seeds = chosen(__doc__, None, 5)
    print_row("Case", "Fed-SC+", "labels", "auto", "Fed-SC", "k-FED", "SD of Fed-SC+", "L", "found")
    for case in cases:
        scores, counts = zip(*(trial(case, seed) for seed in seeds), strict=True)
        listed = (", ".join(map(str, column)) for column in zip(*counts, strict=True))
        print_row(case, *np.mean(scores, axis=0), np.std(scores, axis=0)[0], *listed)


if __name__ == "__main__":
    with use_threads(1):
        main()
