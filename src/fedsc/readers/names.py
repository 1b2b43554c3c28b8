"""Matching the names of columns, however they were typed."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

_WHO = (
    "sample|subject|patient|participant|record|case|cell|row|specimen|donor|person|individual|"
    "obs|observation|image|study"
)
_ID = re.compile(
    rf"(.* )?id|id .*|({_WHO}) ?(id|no|nr|num|number|name|code|#)? ?|ids|identifier|index|idx|"
    r"barcodes?|name|mrn|no ?|nr ?|#|unnamed: 0| index level 0 "
)
_LABEL = re.compile(
    r"(.* )?(labels?|class|cluster|target|type|category|group|batch|site)|celltype|y|digit|"
    r"diagnosis|outcome|condition|cohort|subtype|truth|ground truth|leiden|louvain|species"
)
_DONOR = re.compile(r"(donor|patient|subject|participant|individual|person) ?(id|no|nr|number)? ?")
_FEATURE = re.compile(r"(genes?|features?|probe|protein|symbol|variable) ?(id|name|symbol)?s?")


def loose(name: str) -> str:
    """Without case, and with the separators that R and people swap for each other made alike."""
    return re.sub(r"[\s._-]+", " ", unicodedata.normalize("NFKC", name).strip().casefold())


def named_like_id(name: str) -> bool:
    return bool(_ID.fullmatch(loose(name)) or re.search(r"[a-z]I[dD]$", name))


def named_like_label(name: str) -> bool:
    return bool(_LABEL.fullmatch(loose(name)))


def named_like_donor(name: str) -> bool:
    return bool(_DONOR.fullmatch(loose(name)))


def named_like_heading(name: str) -> bool:
    """Whether this stands above a column of ids or features' names, rather than in it."""
    return loose(name) == "id" or bool(_FEATURE.fullmatch(loose(name))) or named_like_id(name)


def numbered_names(count: int) -> list[str]:
    return [f"feature {number}" for number in range(1, count + 1)]


def pixel_names(shape: Sequence[int]) -> list[str]:
    names = ["pixel"]
    for size in shape:
        names = [f"{name}_{index}" for name in names for index in range(size)]
    return names


def count_matches(names: Iterable[str], features: Sequence[str] | None) -> int:
    return len(set(map(loose, names)) & set(map(loose, features))) if features else 0


def find_all(names: dict[int, str], wanted: Sequence[str]) -> list[list[int]]:
    """For each wanted name, the columns that could be it.

    A column that is exactly another wanted name does not count: `Dl` and `dl` are two genes.
    """
    exact = set(wanted)
    alike = defaultdict(list)
    for column, name in names.items():
        alike[loose(name)].append(column)
    return [
        [c for c in alike.get(loose(name), []) if names[c] == name or names[c] not in exact]
        for name in wanted
    ]


def listed(names: Sequence[str], most: int = 5) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(f"{name!r:.60}" for name in names[:most]) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
