"""Matching the names of columns, however they were typed."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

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
_TOTAL = re.compile(r"(grand |sub ?)?(total[a-z]*|sum|summe|gesamt|all|mean|average|avg)\b.*")
_SUMMARY = re.compile(  # of HTSeq, with or without its underscores, and of STAR
    r"x? ?(no feature|ambiguous|too low aqual|not aligned|alignment not unique)|"
    r"n (unmapped|multimapping|nofeature|ambiguous)"
)
_ABOUT_FEATURES = re.compile(
    r"((gene|transcript|effective|eff|exon) ?)?(length|width|description|(bio)?type)|chr|chrom|"
    r"chromosome( name)?|seqnames?|strand|entrez ?(gene)? ?(id)?|(gene|transcript|probe) ?ids?|"
    r"taxonomy|(consensus ?)?lineage|(ncbi )?tax(on|onomy)? ?id"
)
_POSITION = re.compile(r"(chrom ?|gene )?(start|end|stop)( position)?")


def loose(name: str) -> str:
    """Without case, and with the separators that R and people swap for each other made alike."""
    name = unmarked(unicodedata.normalize("NFKC", name).strip())
    return re.sub(r"[\s._-]+", " ", name.casefold())


def unmarked(name: str) -> str:
    """Without the `#` that starts some tools' headers."""
    return re.sub(r"^#+\s*+(?!of |\d|$)", "", name) if name.startswith("#") else name


def named_like_id(name: str) -> bool:
    return bool(_ID.fullmatch(loose(name)) or re.search(r"[a-z]I[dD]$", name))


def named_like_label(name: str) -> bool:
    return bool(_LABEL.fullmatch(loose(name)))


def named_like_donor(name: str) -> bool:
    return bool(_DONOR.fullmatch(loose(name)))


def named_like_heading(name: str) -> bool:
    """Whether this stands above a column of ids or features' names, rather than in it."""
    return loose(name) == "id" or bool(_FEATURE.fullmatch(loose(name))) or named_like_id(name)


def named_like_total(name: str) -> bool:
    return bool(_TOTAL.fullmatch(loose(name)))


def tool_summary(name: str) -> bool:
    """Whether a read counter keeps the reads that belong to no gene under this name."""
    return bool(_SUMMARY.fullmatch(loose(name)))


def describing_features(header: Sequence[str]) -> list[bool]:
    """Which columns describe features in rows. Alone, `Start` and `End` may be samples."""
    names = list(map(loose, header))
    placed = any(name.startswith(("chr", "seqname", "strand")) for name in names)
    found = [_ABOUT_FEATURES.fullmatch(n) or (placed and _POSITION.fullmatch(n)) for n in names]
    return [bool(own) or (not c and any(names) and not names[0]) for c, own in enumerate(found)]


def files_in(folder: Path) -> list[Path]:
    """All but the hidden ones, relative to the folder. 2.png comes before 10.png."""

    def natural(path: Path) -> tuple[list[str], str]:
        return [re.sub(r"\d+", lambda run: run[0].zfill(20), p) for p in path.parts], str(path)

    files = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return sorted((f for f in files if not any(p.startswith(".") for p in f.parts)), key=natural)


def numbered_names(count: int) -> list[str]:
    return [f"feature {number}" for number in range(1, count + 1)]


def pixel_names(shape: Sequence[int]) -> list[str]:
    names = ["pixel"]
    for size in shape:
        names = [f"{name}_{index}" for name in names for index in range(size)]
    return names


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
