"""Drafting a declaration from files. It may be shared, so it holds no rare word and no extreme."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fedsc.errors import InputError
from fedsc.numerics.points import Array
from fedsc.readers.cells import is_gap, is_ticked_list, number
from fedsc.readers.columns import ANY_RARE_WORD, RARE, Column, Columns, Role
from fedsc.readers.doubts import (
    MANY,
    far_values,
    likely_ids,
    repeated_ids,
    runs_like_ids,
    similar_names,
)
from fedsc.readers.encoding import GAP, declare, level_codes, levels_of
from fedsc.readers.names import find_all, level_key, listed, loose, named_like_id, numbered_names
from fedsc.readers.source import Frame, cell_text
from fedsc.readers.tabular import READS_OF_NO_GENE

MOST_LEVELS = 50
FEW_CODES = 12  # distinct numbers, which with words among them are a category
_CLASSES = re.compile(r"labels?|class|cluster|target|truth|digit|cell ?type|leiden|louvain|batch")
_WITH_UNIT = re.compile(r"[$€£(] ?\d[\d.,]*\)?|-?\d[\d.,]*( ?[%$€£]|-| \D{1,10}|\.\d+\D{1,10})")

Parts = list[tuple[Frame, int]]  # a column in each of the files that have it


@dataclass
class Draft:
    columns: Columns
    remarks: list[str]  # on what was taken, and what was left out
    doubts: list[str]  # each with its fix


def draft(
    frames: Sequence[Frame], mixed: bool, shared: bool = False, site_column: str | None = None
) -> Draft:
    """Unless `mixed`, all features are numbers in one unit. `shared` keeps those that all have."""
    first, made = frames[0], Draft(Columns(()), [], [])
    frames = [frame for frame in frames if frame.named == first.named]
    roles = _roles(frames, mixed, site_column)
    plain = {frame: _plainly_numbers(frame, mixed) for frame in frames}
    columns: dict[str, Column] = {}
    if first.cells is None and len(frames) == 1:  # a matrix has nothing to judge
        columns = {name: Column(name, roles.get(name, "feature")) for name in first.names if name}
    for name, parts in ({} if columns else _aligned(frames, shared, made)).items():
        role = next((roles[f.names[at]] for f, at in parts if f.names[at] in roles), None)
        column = Column(name, role or "feature")
        if column.role == "feature":
            if not all(plain[frame][at] for frame, at in parts):
                column = _judged(name, parts, mixed, role == "feature", made)
            if not role:
                column = _by_name(column, parts, mixed, made)
        if column.role == "id":  # ids that repeat come first, so that the file is refused
            others = [own for own in columns.values() if own.role == "id"]
            is_first = not others and (role or "id" not in roles.values())
            if _repeats(parts) and not role and not first.reading.options.donor_column:
                columns |= {own.name: replace(own, role="ignore") for own in others}
                roles = {key: "ignore" if own == "id" else own for key, own in roles.items()}
            elif not is_first:
                column = replace(column, role="ignore")
        columns[name] = column
    features = [own for own in columns.values() if own.role == "feature"]
    if not features and shared and len(frames) > 1:
        raise InputError(
            f"{frames[-1].reading.path}: has none of the features of the files before it, such as "
            f"{listed(first.names, 3)}; check --features-in-rows and --feature-column"
        )
    if not features and not made.doubts:
        fix = "check --delimiter" if mixed else "for columns of words, give --kind table"
        raise InputError(f"{first.reading.path}: has no columns to use as features; {fix}")
    made.columns = Columns(columns.values())
    if not first.named and not first.names[0].startswith("pixel_"):
        names = numbered_names(len(features))
        made.columns = Columns(replace(c, name=n) for c, n in zip(features, names, strict=True))
    for kind in ("category", "number") if first.cells and (mixed or len(features) < 40) else ():
        if names := [own.name for own in made.columns.features if own.type == kind]:
            made.remarks.insert(0, f"Took as a {kind}: {listed(names, 100)}")
    return made


def _roles(frames: Sequence[Frame], mixed: bool, site_column: str | None) -> dict[str, Role]:
    """Those that the options give, and each file's ids."""
    options, roles = frames[0].reading.options, dict[str, Role]()
    for name, role in options.roles(site_column):
        found = [frame.names[at] for frame in frames for at in frame.find(name)]
        roles |= dict.fromkeys(found, role)
        if (
            not found
            and name in options.ignore_columns
            and all(f.cells and not f.turned for f in frames)
        ):
            with frames[0].reading.naming_the_file():
                raise frames[0].no_such_column(name, "--ignore-columns")
    for frame in () if options.id_column else frames:
        free = [at for at, name in enumerate(frame.names) if roles.get(name, "id") == "id"]
        if (at := likely_ids(frame, free, mixed and not options.donor_column)) is not None:
            roles[frame.names[at]] = "id"
    return roles


def _aligned(frames: Sequence[Frame], shared: bool, made: Draft) -> dict[str, Parts]:
    """Each column under its name in the first file that has it."""
    parts: dict[str, Parts] = {}
    for frame in frames:
        known = list(parts)
        found = zip(known, find_all(frame.names, known) if known else (), strict=True)
        names = dict(enumerate(frame.names)) | {at: name for name, own in found for at in own}
        for at in filter(names.get, names):
            parts.setdefault(names[at], []).append((frame, at))
        lacking, new = sorted({*known} - {*names.values()}), [*parts][len(known) :]
        if not shared and (pair := similar_names(lacking, new)):
            made.doubts.append(
                f"{frame.reading.path} has no column {pair[0]!r}, but has {pair[1]!r}; if they are "
                "the same, rename one, and if not, declare both in --columns"
            )
    common = {n: own for n, own in parts.items() if not shared or len(dict(own)) == len(frames)}
    for frame in frames:
        numeric = np.flatnonzero(_plainly_numbers(frame, False)).tolist() if shared else []
        places = {dict(own).get(frame): name for name, own in parts.items()}
        offered = [places[at] for at in numeric if at in places]
        if own := [name for name in offered if name not in common]:
            share = f"{len(own):,} of {len(offered):,}"
            made.remarks.append(f"{frame.reading.path}: dropped {share}: {listed(own, 10)}")
    return common


def _plainly_numbers(frame: Frame, mixed: bool) -> Array:
    """The columns that need no closer look, so that 20,000 genes are quick."""
    if frame.cells is None or not frame.records or mixed:
        return np.full(len(frame.names), frame.cells is None or not frame.records)
    top = np.sort(frame.values[:50], axis=0)
    like_ids = (np.diff(top, axis=0) > 0).all(axis=0) & (top == np.rint(top)).all(axis=0)
    return np.isfinite(top).any(axis=0) & (frame.turned | ~like_ids)


def _repeats(parts: Parts) -> bool:
    return any(len(frame.words(at)[0]) < frame.records for frame, at in parts)


def _left_out(name: str, why: str, made: Draft) -> Column:
    made.remarks.append(f"Left out {name!r}: {why}")
    return Column(name, "ignore")


def _by_name(column: Column, parts: Parts, mixed: bool, made: Draft) -> Column:
    """Where all columns share a unit, one of known classes or of ids would pass for a feature."""
    (frame, at), name = parts[0], column.name
    if column.role != "feature" or frame.cells is None:
        return column
    if READS_OF_NO_GENE.fullmatch(loose(name)):
        return _left_out(name, "it counts the reads of no gene", made)
    is_suspect = _CLASSES.fullmatch(loose(name)) or (named_like_id(name) and not mixed)
    if not is_suspect or frame.turned or (frame.numbers(at) % 1 > 0).any():
        return column
    frame.reading.warnings.append(
        f"column {name!r} looks like ids or labels, {'but is' if mixed else 'so it is not'} a "
        "feature; settle it with --id-column, --label-column, --ignore-columns or --keep-columns"
    )
    return column if mixed else Column(name, "ignore")


def _judged(name: str, parts: Parts, mixed: bool, kept: bool, made: Draft) -> Column:
    values = [frame.numbers(at) for frame, at in parts]
    tallies = [_tally(frame, at) for frame, at in parts]
    counts = sum(tallies, Counter[str]())
    filled = [word for word in counts if not is_gap(word)]
    is_number = _is_number(filled[:2000], counts, parts, mixed)
    if kept:
        return Column(name) if is_number or not mixed else _category(name, counts)
    if not filled:
        return _left_out(name, "it is empty", made)
    is_constant = all(len(own) == 1 and own.total() >= RARE for own in tallies)
    if is_constant and 1 < len(parts) == len(set(map(level_key, filled))):
        return _left_out(name, "it only tells the files apart", made)
    is_named = mixed and named_like_id(name) and not loose(name).endswith("name")
    is_named &= max(map(len, tallies)) >= MANY and not any((own % 1 > 0).any() for own in values)
    if is_named and not _repeats(parts):
        return _left_out(name, "it holds ids", made)
    if is_named or any(map(runs_like_ids, values)):
        return _like_ids(name, parts, made)
    if is_number:
        far = tuple(map(cell_text, far_values(np.concatenate(values)) if mixed else ()))
        column = Column(name, missing=far)
        if far:
            made.doubts.append(
                f"column {name!r} repeats {listed(far)} far outside the rest. If that is real, "
                f"give --keep-columns {name!r}. If it is a code for a gap, {declare(column)}"
            )
        return column
    if not mixed:
        return _left_out(name, "it holds words, which only --kind table takes", made)
    if all(re.match(r"\d{1,4}[-./]\d{1,2}[-./]\d{1,4}", word) for word in filled[:20]):
        return _left_out(name, "it holds dates", made)
    is_regular = parts[0][1] == 0 or len(set(tallies[0].values())) == 1
    are_ids = all(re.fullmatch(r"[^\W\d]+\W?\d[\w-]+", word) for word in filled[:100])
    if are_ids and is_regular and len(tallies[0]) >= MANY and _repeats(parts):
        return _like_ids(name, parts, made)
    column = _category(name, counts)
    codes = [level_codes(list(tally), column) for tally in tallies]
    sizes, pooled = np.array([n for own in tallies for n in own.values()]), np.concatenate(codes)
    if (
        not 1 < len(column.levels) <= MOST_LEVELS
        or sizes[pooled >= 0].sum() < sizes[pooled < GAP].sum()
    ):
        why = f"a category has 2 to {MOST_LEVELS} words that are each in {RARE} records"
        return _left_out(name, f"{why}, and it has {len(filled):,} different ones", made)
    used = [set(own[own >= 0].tolist()) for own in codes]
    for (frame, _), own in zip(parts, used, strict=True):
        others = set().union(*(other for other in used if other is not own))
        if min(len(own), len(others)) > 1 and not own & others:
            made.doubts.append(
                f"column {name!r} has other levels in {frame.reading.path} than elsewhere; write "
                f"them alike at every site, or if they all differ, {declare(column)}"
            )
            break
    return column


def _tally(frame: Frame, at: int) -> Counter[str]:
    """Of a long column of many numbers, the first cells and the words are enough."""
    values, rows = frame.numbers(at), None
    if len(np.unique(values[:2000])) > 2 * MOST_LEVELS:
        rows = np.flatnonzero(np.isnan(values) | (np.arange(len(values)) < 2000))
    words, cells = frame.words(at, rows)
    return Counter(dict(zip(words, np.bincount(cells).tolist(), strict=True)))


def _is_number(filled: list[str], counts: Counter[str], parts: Parts, mixed: bool) -> bool:
    """A few words among numbers are faults, which the reading then names."""
    numbers = [word for word in filled if number(word)]
    with_units = sum(bool(_WITH_UNIT.fullmatch(word)) for word in filled)
    if not mixed:
        return bool(numbers) or 2 * with_units > len(filled)
    lists = [word for word in numbers if not word.isdecimal()]
    is_ticked = sum(counts[word] for word in lists) >= 2 * RARE and all(map(is_ticked_list, lists))
    if any(at in frame.coded or (is_ticked and frame.mark != ",") for frame, at in parts):
        return False
    if len(numbers) + with_units > FEW_CODES:
        return 2 * (len(numbers) + with_units) >= len(filled)
    return bool(numbers) and sum(counts[word] for word in {*filled} - {*numbers}) < RARE


def _category(name: str, counts: Counter[str]) -> Column:
    column = Column(name, type="category", levels=levels_of(counts, RARE))
    has_rare = (level_codes(list(counts), column) < GAP).any()
    return replace(column, missing=(ANY_RARE_WORD,) * bool(has_rare))


def _like_ids(name: str, parts: Parts, made: Draft) -> Column:
    column = Column(name, "id")
    if not _repeats(parts):
        made.doubts.append(
            f"column {name!r} holds whole numbers that run like ids. If it is a feature, give "
            f"--keep-columns {name!r}. If not, name it with --id-column or --ignore-columns, or "
            + declare(column)
        )
    elif parts[0][0].reading.options.donor_column:
        return _left_out(name, "it holds ids", made)
    else:
        made.doubts.append(
            repeated_ids(name)
            + ". If it names no patient, give it to --ignore-columns or --keep-columns"
        )
    return column
