"""Drafting a declaration from files. It may be shared, so it holds no rare word and no extreme."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fedsc.errors import InputError
from fedsc.numerics.points import Array
from fedsc.readers.cells import is_gap, is_ticked_list, number
from fedsc.readers.columns import ANY_RARE_WORD, RARE, Column, Columns, Role
from fedsc.readers.doubts import MANY, far_values, likely_ids, repeated_ids, runs_like_ids
from fedsc.readers.encoding import GAP, declare, level_codes, levels_of
from fedsc.readers.names import find_all, level_key, listed, loose, named_like_id, numbered_names
from fedsc.readers.source import Frame, cell_text, explaining
from fedsc.readers.tabular import READS_OF_NO_GENE

MOST_LEVELS = 50
FEW_CODES = 12  # distinct numbers, which with words among them are a category
_CLASSES = re.compile(r"labels?|class|cluster|target|truth|digit|cell ?type|leiden|louvain|batch")
_WITH_UNIT = re.compile(r"[$€£(] ?\d[\d.,]*\)?|-?\d[\d.,]*( ?[%$€£]|-| \D{1,10}|\.\d+\D{1,10})")

Parts = list[tuple[Frame, int]]  # a column in each of the files that have it


class Draft:
    """Unless `mixed`, all features are numbers in one unit. `shared` keeps those that all have."""

    def __init__(
        self, frames: Sequence[Frame], mixed: bool, shared: bool, site_column: str | None = None
    ) -> None:
        self.remarks: list[str] = []  # on what was taken, and what was left out
        self.doubts: list[str] = []  # each with its fix
        first, self.mixed, self.options = frames[0], mixed, frames[0].reading.options
        frames = [frame for frame in frames if frame.named == first.named]
        roles = self._roles(frames, site_column)
        if first.cells is None and len(frames) == 1:  # a matrix has nothing to judge
            names = filter(None, dict.fromkeys(first.names))
            columns = [Column(name, roles.get(name, "feature")) for name in names]
        else:
            columns = self._columns(frames, shared, roles)
        features = [own for own in columns if own.role == "feature"]
        if not features and shared and len(frames) > 1:
            raise InputError(
                f"{frames[-1].reading.path}: has none of the features of the files before it, such "
                f"as {listed(first.names, 3)}; check --features-in-rows and --feature-column"
            )
        if not features and not self.doubts:
            fix = "check --delimiter" if mixed else "for columns of words, give --kind table"
            raise InputError(f"{first.reading.path}: has no columns to use as features; {fix}")
        if not first.named and not first.names[0].startswith("pixel_"):
            columns = features
            for column, name in zip(columns, numbered_names(len(columns)), strict=True):
                column.name = name
        self.columns = Columns(columns)
        for kind in ("category", "number") if first.cells and (mixed or len(features) < 40) else ():
            if taken := [own.name for own in features if own.type == kind]:
                self.remarks.insert(0, f"Took as a {kind}: {listed(taken, 100)}")

    def _roles(self, frames: Sequence[Frame], site_column: str | None) -> dict[str, Role]:
        """Those that the options give, and each file's ids."""
        options, roles = self.options, dict[str, Role]()
        are_tables = all(frame.cells and not frame.turned for frame in frames)
        for name, role in options.roles(site_column):
            found = [frame.names[at] for frame in frames for at in frame.find(name)]
            roles |= dict.fromkeys(found, role)
            if not found and name in options.ignore_columns and are_tables:
                with explaining(frames[0].reading.path):
                    raise frames[0].no_such_column(name, "--ignore-columns")
        for frame in () if options.id_column else frames:
            free = [at for at, name in enumerate(frame.names) if roles.get(name, "id") == "id"]
            if (at := likely_ids(frame, free, self.mixed and not options.donor_column)) is not None:
                roles[frame.names[at]] = "id"
        return roles

    def _columns(
        self, frames: Sequence[Frame], shared: bool, roles: dict[str, Role]
    ) -> list[Column]:
        aligned, columns = _aligned(frames), []
        plain = {frame: _plainly_numbers(frame) for frame in frames}
        for name, parts in aligned.items():
            role = next((roles[f.names[at]] for f, at in parts if f.names[at] in roles), None)
            if shared and len(dict(parts)) < len(frames):
                continue
            column = Column(name, role or "feature")
            is_plain = all(
                f.cells is None or not f.records or (plain[f][at] and not self.mixed)
                for f, at in parts
            )
            if column.role == "feature" and not is_plain:
                column = self._judged(name, parts, role == "feature")
            columns.append(column if role else self._by_name(column, *parts[0]))
        for frame in frames if shared else ():
            names = {dict(parts).get(frame): name for name, parts in aligned.items()}
            offered = [names[at] for at in np.flatnonzero(plain[frame]).tolist() if at in names]
            if own := [name for name in offered if len(aligned[name]) < len(frames)]:
                share = f"{len(own):,} of {len(offered):,}"
                self.remarks.append(f"{frame.reading.path}: dropped {share}: {listed(own, 10)}")
        # Of several ids, those that repeat count, so that the file is refused.
        ids = [own for own in columns if own.role == "id"]
        ids.sort(key=lambda own: (not _repeats(aligned[own.name]), own.name not in roles))
        for column in ids[1:]:
            column.role = "ignore"
        return columns

    def _left_out(self, name: str, why: str) -> Column:
        self.remarks.append(f"Left out {name!r}: {why}")
        return Column(name, "ignore")

    def _by_name(self, column: Column, frame: Frame, at: int) -> Column:
        """Where all columns share a unit, one of known classes or of ids would pass for one."""
        name, mixed = column.name, self.mixed
        if column.role != "feature" or frame.cells is None:
            return column
        if READS_OF_NO_GENE.fullmatch(loose(name)):
            return self._left_out(name, "it counts the reads of no gene")
        is_suspect = _CLASSES.fullmatch(loose(name)) or (named_like_id(name) and not mixed)
        if not is_suspect or frame.turned or (frame.numbers(at) % 1 > 0).any():
            return column
        frame.reading.warnings.append(
            f"column {name!r} looks like ids or labels, {'but is' if mixed else 'so it is not'} a "
            "feature; say which with --id-column, --label-column, --ignore-columns or "
            "--keep-columns"
        )
        return column if mixed else Column(name, "ignore")

    def _judged(self, name: str, parts: Parts, kept: bool) -> Column:
        values = [frame.numbers(at) for frame, at in parts]
        tallies = [_tally(frame, at) for frame, at in parts]
        counts = sum(tallies, Counter[str]())
        filled = [word for word in counts if not is_gap(word)]
        is_number = _is_number(filled[:2000], counts, parts, self.mixed)
        if kept:
            return Column(name) if is_number or not self.mixed else _category(name, counts)
        if not filled:
            return self._left_out(name, "it is empty")
        is_constant = all(len(own) == 1 and own.total() >= RARE for own in tallies)
        if is_constant and 1 < len(parts) == len(set(map(level_key, filled))):
            return self._left_out(name, "it only tells the files apart")
        is_named = named_like_id(name) and not loose(name).endswith("name")
        is_named &= not any((np.floor(own) < own).any() for own in values)
        is_coded = all(re.fullmatch(r"[^\W\d]+\W?\d[\w-]+", word) for word in filled[:100])
        is_coded &= parts[0][1] == 0 or len(set(tallies[0].values())) == 1
        if self.mixed and max(map(len, tallies)) >= MANY and (is_named or is_coded):
            return self._ids(name, parts)
        if any(map(runs_like_ids, values)):
            return self._ids(name, parts, "whole numbers that run like ids")
        if is_number:
            far = tuple(map(cell_text, far_values(np.concatenate(values)) if self.mixed else ()))
            column = Column(name, missing=far)
            if far:
                self.doubts.append(
                    f"column {name!r} repeats {listed(far)} far outside the rest. If that is real, "
                    f"give --keep-columns {name!r}. If it is a code for a gap, {declare(column)}"
                )
            return column
        if not self.mixed:
            return self._left_out(name, "it holds words, which only --kind table takes")
        if all(re.match(r"\d{1,4}[-./]\d{1,2}[-./]\d{1,4}", word) for word in filled[:20]):
            return self._left_out(name, "it holds dates")
        column = _category(name, counts)
        codes = np.repeat(level_codes(list(counts), column), list(counts.values()))
        if not 1 < len(column.levels) <= MOST_LEVELS or np.sum(codes >= 0) < np.sum(codes < GAP):
            why = f"a category has 2 to {MOST_LEVELS} words that are each in {RARE} records"
            return self._left_out(name, f"{why}, and it has {len(filled):,} different ones")
        used = [{c for c in level_codes(list(tally), column) if c >= 0} for tally in tallies]
        for (frame, _), own in zip(parts, used, strict=True):
            others = set().union(*(other for other in used if other is not own))
            if min(len(own), len(others)) > 1 and not own & others:
                self.doubts.append(
                    f"column {name!r} has other levels in {frame.reading.path} than elsewhere; "
                    f"write them alike at every site, or if they all differ, {declare(column)}"
                )
                break
        return column

    def _ids(self, name: str, parts: Parts, doubt: str = "") -> Column:
        """Ids that repeat are doubted, unless the donors are known."""
        if _repeats(parts) and not self.options.donor_column:
            self.doubts.append(
                f"{repeated_ids(name)}. If it names no patient, give it to --ignore-columns or "
                "--keep-columns"
            )
        elif doubt and not _repeats(parts):
            self.doubts.append(
                f"column {name!r} holds {doubt}. If it is a feature, give --keep-columns "
                f"{name!r}. If not, name it with --id-column or --ignore-columns, or "
                + declare(Column(name, "id"))
            )
        else:
            return self._left_out(name, "it holds ids")
        return Column(name, "id")


def _aligned(frames: Sequence[Frame]) -> dict[str, Parts]:
    """Each column under its name in the first file that has it."""
    parts: dict[str, Parts] = {}
    for frame in frames:
        found = find_all(frame.names, list(parts))[0] if parts else {}
        known = {at: name for name, at in found.items()}
        for at, name in enumerate(frame.names):
            if name:
                parts.setdefault(known.get(at, name), []).append((frame, at))
    return parts


def _plainly_numbers(frame: Frame) -> Array:
    """The columns that need no closer look, so that 20,000 genes are quick."""
    if frame.cells is None or not frame.records:
        return np.ones(len(frame.names), bool)
    top = np.sort(frame.values[:50], axis=0)
    like_ids = (np.diff(top, axis=0) > 0).all(axis=0) & (top == np.rint(top)).all(axis=0)
    return np.isfinite(top).any(axis=0) & (frame.turned | ~like_ids)


def _repeats(parts: Parts) -> bool:
    return any(len(frame.words(at)[0]) < frame.records for frame, at in parts)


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
