"""One column's cells as its declaration reads them. Each cell is read on its own."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from fedsc.numerics.points import Array
from fedsc.readers.cells import ANSWERS, GAPS, is_gap, is_ticked_list, number
from fedsc.readers.columns import ANY_RARE_WORD, RARE, Column
from fedsc.readers.columns_file import line
from fedsc.readers.names import level_key, listed, natural
from fedsc.readers.source import Frame, as_text

GAP, UNKNOWN = -1, -2  # in place of a level


@dataclass
class Encoded:
    values: Array  # a number in its own unit, or a 0 or 1 for each level; NaN for a gap
    faults: list[tuple[Array, str]] = field(default_factory=list)  # rows, and the cause and fix
    counts: Counter[str] = field(default_factory=Counter)  # of cells that were not read as typed

    def fault(self, rows: Array, text: str) -> None:
        if len(rows):
            self.faults.append((rows, text))


def encode(frame: Frame, at: int, column: Column) -> Encoded:
    return (_category if column.levels else _number)(frame, at, column)


def declare(column: Column, **changes: object) -> str:
    return f"declare it in --columns as: {line(replace(column, **changes))}"  # type: ignore[arg-type]


def level_codes(words: list[str], column: Column) -> Array:
    """Each word's level, or GAP or UNKNOWN."""
    codes = dict.fromkeys([*GAPS, *map(_key, column.missing)], GAP)
    codes |= {_key(level): code for code, level in enumerate(column.levels)}
    answers = {ANSWERS[key]: code for key, code in codes.items() if key in ANSWERS and code >= 0}
    # Among codes such as 0|1|2, nothing says which is yes.
    if len(answers) == 2 and (len(column.levels) == 2 or "1" not in codes):
        codes = {word: answers[answer] for word, answer in ANSWERS.items()} | codes
    return np.array([codes.get(_key(word), UNKNOWN) for word in words], int)


def levels_of(counts: Counter[str], fewest: int) -> tuple[str, ...]:
    """The words that are in so many records, each as it is most often spelled."""
    totals, spelled = Counter[str](), dict[str, str]()
    for word, count in sorted(counts.items(), key=lambda pair: (-pair[1], pair[0])):
        if (key := _key(word)) not in GAPS:
            totals[key] += count
            spelled.setdefault(key, key if key.isdecimal() else word.replace("|", "/"))
    answers = {key for key in totals if key in ANSWERS}
    is_yes_no = len({ANSWERS[key] for key in answers}) == 2 or answers == {*totals} != {"f"}
    if not (answers and is_yes_no) or any(key.isdecimal() for key in {*totals} - answers):
        answers = set()
    levels = [spelled[key] for key in totals if totals[key] >= fewest and key not in answers]
    return ("no", "yes") * bool(answers) + tuple(sorted(levels, key=natural))


def _key(word: str) -> str:
    """`2.0` is the level `2`."""
    key = level_key(word).rstrip(".")
    whole, _, fraction = key.replace(",", ".").partition(".")
    return whole if whole.lstrip("-").isdecimal() and fraction in ("0", "00") else key


def one_hot(codes: Array, levels: int) -> Array:
    return np.where(codes[:, None] < 0, np.nan, codes[:, None] == np.arange(levels))


def _category(frame: Frame, at: int, column: Column) -> Encoded:
    words, cells = frame.words(at)
    codes = level_codes(words, column)
    if (codes == UNKNOWN).any():  # the levels may be declared as the codes behind the file's labels
        behind = frame.numbers(at)[np.unique(cells, return_index=True)[1]]
        own = level_codes(as_text(behind), column)
        codes = np.where((codes == UNKNOWN) & np.isfinite(behind), own, codes)
    result = Encoded(one_hot(codes[cells], len(column.levels)))
    unknown = codes == UNKNOWN
    if ANY_RARE_WORD in column.missing and unknown[cells].mean() < 0.5:
        rare = unknown & (np.bincount(cells) < RARE)
        result.counts["rare word(s) as gaps"] = int(rare[cells].sum())
        unknown &= ~rare
    others = [words[word] for word in np.flatnonzero(unknown)]
    result.fault(
        np.flatnonzero(unknown[cells]),
        f"which is none of its levels {listed(column.levels, 8)}; correct it, list it under "
        f"missing, or {declare(column, levels=(*column.levels, *others[:10]))}",
    )
    return result


def _number(frame: Frame, at: int, column: Column) -> Encoded:
    stored = frame.numbers(at)
    values = stored.astype(float)
    result = Encoded(values[:, None])
    if len(rows := np.flatnonzero(~np.isfinite(values))):
        _read_words(frame, at, rows, column, result)
    if codes := _codes(column):
        coded = np.isin(values.astype(stored.dtype), np.array(codes, stored.dtype))
        values[coded], result.counts["missing code(s) as gaps"] = np.nan, int(coded.sum())
    for end, side, is_beyond in (("low", "below", np.less), ("high", "above", np.greater)):
        if (limit := getattr(column, end)) is not None:
            result.fault(
                np.flatnonzero(is_beyond(values.astype(stored.dtype), stored.dtype.type(limit))),
                f"which is {side} its declared {end} of {limit:g}{f' {column.unit}'.rstrip()}; "
                "correct it or its unit, list it under missing, or widen the range",
            )
    if column.transform != "none" and not result.faults:
        result.fault(
            np.flatnonzero(np.isfinite(values) & ~np.isfinite(column.transformed(values))),
            f"which has no {column.transform}; correct it, list it under missing, or declare "
            "another transform, such as log1p",
        )
    return result


def _codes(column: Column) -> list[float]:
    return [own.readings[own.mark or "."] for own in map(number, column.missing) if own]


def _read_words(frame: Frame, at: int, rows: Array, column: Column, result: Encoded) -> None:
    """The cells that are not plainly numbers."""
    values, (words, cells) = result.values[:, 0], frame.words(at, rows)
    missing = set(map(level_key, column.missing))
    gap = np.array([is_gap(word) or level_key(word) in missing for word in words])
    if gap.all():
        values[rows] = np.nan
        return
    found = [None if skip else number(word) for word, skip in zip(words, gap, strict=True)]
    read = np.array([own and own.value(frame.mark) for own in found], float)
    is_number = np.array([own is not None for own in found])
    # A bare F is as likely female as false.
    answers = np.array(
        [ANSWERS.get(k) if k not in "ft" else None for k in map(level_key, words)], float
    )
    is_answer = ~is_number & ~gap & np.isfinite(answers)
    values[rows] = np.where(is_answer, answers, read)[cells]
    if not np.isin(values[np.isfinite(values)], [0, 1, *_codes(column)]).all():
        result.fault(
            rows[is_answer[cells]],
            "but its numbers are not just 0 and 1; correct it, or list it under missing",
        )
    limits = np.array([bool(own and own.is_limit) for own in found])
    result.counts["cell(s) with < or > as their limit"] = int(limits[cells].sum())

    marks = np.array([own.mark if own else None for own in found])
    commas = [word for word, mark in zip(words, marks, strict=True) if mark == ","]
    is_other = marks == ("." if frame.mark == "," else ",")
    plain = np.delete(values, rows[(marks == ",")[cells]])
    is_ticked = commas and all(map(is_ticked_list, commas)) and not (plain % 1 > 0).any()
    if is_ticked and frame.reading.options.decimal == "auto":
        result.fault(
            rows[(marks == ",")[cells]],
            "which could be a number or a list of ticked boxes; give --decimal comma, or "
            + declare(column, type="category", levels=tuple(sorted(frame.words(at)[0])[:20])),
        )
    elif frame.one_mark and is_other.any():
        plain = np.delete(values, rows[is_other[cells]])
        if (plain % 1 > 0).any():
            result.fault(
                rows[is_other[cells]],
                "but the column's other cells have another decimal mark; write them all alike",
            )
        result.counts["cell(s) with the other decimal mark"] = int(is_other[cells].sum())
    result.fault(
        rows[(is_number & np.isnan(read))[cells]],
        "and the file does not show whether that mark is the decimal one or groups thousands; give "
        "--decimal comma if the file's decimal mark is the comma, or else --decimal point",
    )
    is_word = ~gap & ~is_number & ~is_answer
    unfit, spelled = rows[is_word[cells]], tuple(np.array(words, object)[is_word][:10])
    is_mostly_words = len(unfit) > np.isfinite(values).sum()
    if frame.reading.options.missing != "error" and not is_mostly_words:
        result.counts["non-numeric cell(s) as gaps"] = len(unfit)
    elif is_mostly_words:
        fix = declare(
            column, type="category", levels=spelled, transform="none", low=None, high=None
        )
        result.fault(
            unfit,
            "which is no number; write plain numbers, or leave the column out with --ignore-columns"
            + f", or with --kind table {fix}" * (len(words) <= 10),
        )
    else:
        fix = declare(column, missing=(*column.missing, *spelled))
        result.fault(unfit, f"which is no number; correct it, or if it stands for a gap, {fix}")
