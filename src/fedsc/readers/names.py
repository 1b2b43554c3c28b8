"""Matching the names of columns and levels, however they were typed."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import SupportsInt

_WHO = "donor|patient|subject|participant|individual|person"
_DONOR = re.compile(rf"({_WHO}) ?(id|no|nr|number)? ?")
_ID = re.compile(
    rf"(.* )?id|({_WHO}|sample|record|case|cell|specimen) ?(id|no|nr|number|name|code)? ?|"
    r"identifier|index|barcodes?|name|mrn|#|unnamed: 0"
)
_ENDS_IN_ID = re.compile(r"[a-z]I[dD]$")
_SEPARATORS = re.compile(r"[\s._-]+")


@lru_cache(2**17)
def loose(name: str) -> str:
    """Without case, and with the separators that people swap for each other made alike."""
    name = unmarked(unicodedata.normalize("NFKC", name).strip())
    return _SEPARATORS.sub(" ", name.casefold())


@lru_cache(2**17)
def through_r(name: str) -> str:
    """What R's `make.names` leaves of a name, loosely."""
    return loose(re.sub(r"[^\w.]", ".", name if re.match(r"[^\W\d_]|\.", name) else f"X{name}"))


def unmarked(name: str) -> str:
    """Without the `#` that starts some tools' headers."""
    return re.sub(r"^#+\s*+(?!of |\d|$)", "", name) if name.startswith("#") else name


def level_key(word: str) -> str:
    """Without case, spacing and a closing point. `2.0` is `2`.

    A declaration puts `|` between levels, so within one it counts as `/`.
    """
    key = " ".join(unicodedata.normalize("NFKC", word).casefold().replace("|", "/").split())
    whole = re.fullmatch(r"(-?\d+)[.,]00?", key)
    return whole[1] if whole else key.rstrip(".") or key


def find_level(word: str, levels: Sequence[str]) -> str | None:
    """The level that is spelled so, or else the only one that is spelled nearly so."""
    if word in levels:
        return word
    alike = [level for level in levels if level_key(level) == level_key(word)]
    return alike[0] if len(alike) == 1 else None


def named_like_id(name: str) -> bool:
    return bool(_ID.fullmatch(loose(name)) or _ENDS_IN_ID.search(name))


def named_like_donor(name: str) -> bool:
    return bool(_DONOR.fullmatch(loose(name)))


def find_all(names: Sequence[str], wanted: Sequence[str]) -> tuple[dict[str, int], list[str]]:
    """The column of each wanted name that has one, and those for which it is not clear.

    A column that is exactly another wanted name does not count: `Dl` and `dl` are two genes.
    """
    places = {name: column for column, name in enumerate(names)}
    places.pop("", None)
    if list(places) == list(wanted) and len(places) == len(names) - names.count(""):
        return places, []
    exact, alike, mangled = set(wanted), defaultdict(list), defaultdict(list)
    for column, name in enumerate(names):
        alike[loose(name)].append(column)
        if name and name not in exact:
            mangled[through_r(name)].append(column)
    found = {
        name: [c for c in alike.get(loose(name), ()) if names[c] == name or names[c] not in exact]
        or [c for c in mangled.get(through_r(name), ()) if _left_by_r(name, names[c])]
        for name in wanted
    }
    places = {name: own[0] for name, own in found.items() if own}
    uses = Counter(places.values())
    return places, [name for name, at in places.items() if found[name][1:] or uses[at] > 1]


def _left_by_r(*names: str) -> bool:
    """Else `CD4+` would match `CD4%`."""
    return any(re.fullmatch(r"[^\W\d][\w.]*", name) for name in names)


def repeated(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


def natural(text: object) -> str:
    """A key that sorts 2.png before 10.png."""
    return re.sub(r"\d+", lambda run: run[0].zfill(20), str(text))


def files_in(folder: Path) -> list[Path]:
    """All but the hidden ones, relative to the folder."""
    files = sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    shown = (file for file in files if not any(part.startswith(".") for part in file.parts))
    return sorted(shown, key=lambda file: list(map(natural, file.parts)))


def numbered_names(count: int) -> list[str]:
    return [f"feature {number}" for number in range(1, count + 1)]


def pixel_names(shape: Sequence[int]) -> list[str]:
    names = ["pixel"]
    for size in shape:
        names = [f"{name}_{index}" for name in names for index in range(size)]
    return names


def listed(names: Sequence[str], most: int = 5) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(f"{name!r:.60}" for name in names[:most]) + more


def counted(count: SupportsInt, noun: str) -> str:
    return f"{int(count):,} {noun}{'s' * (int(count) != 1)}"
