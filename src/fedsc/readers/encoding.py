"""One column's cells as its declaration reads them. Each cell is read on its own."""

from collections import Counter
from collections.abc import Iterable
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
    answers = {ANSWERS[key]: codes[key] for key in _answers(map(_key, column.levels))}
    # Among codes such as 0|1|2, nothing says which is yes.
    if len(answers) == 2 and (len(column.levels) == 2 or "1" not in codes):
        codes = {word: answers[answer] for word, answer in ANSWERS.items()} | codes
    return np.array([codes.get(_key(word), UNKNOWN) for word in words], int)


def levels_of(counts: Counter[str], fewest: int) -> tuple[str, ...]:
    """The words that are in so many records, each as it is most often spelled."""
    totals, spelled = Counter[str](), dict[str, str]()
    for word, count in sorted(counts.items(), key=lambda pair: (-pair[1], pair[0])):
        if (key := _key(word)) not in GAPS or (key == "-" and "+" in counts):
            totals[key] += count
            spelled.setdefault(key, key if key.isdecimal() else word.replace("|", "/"))
    answers = _answers(totals)
    is_yes_no = len({ANSWERS[key] for key in answers}) == 2 or answers == {*totals}
    if not (answers and is_yes_no) or any(key.isdecimal() for key in {*totals} - answers):
        answers = set()
    levels = [spelled[key] for key in totals if totals[key] >= fewest and key not in answers]
    return ("no", "yes") * bool(answers) + tuple(sorted(levels, key=natural))


def _answers(keys: Iterable[str]) -> set[str]:
    """Those that spell yes or no. Without a T, an F is as likely female as false."""
    found = ANSWERS.keys() & keys
    return found if {"t", "f"} <= found else found - {"t", "f"}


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
    options, missing = frame.reading.options, set(map(level_key, column.missing))
    meanings, read = zip(*(_meaning(word, frame.mark, missing) for word in words), strict=True)
    values[rows] = np.array(read, float)[cells]
    if set(meanings) == {"gap"}:
        return

    def where(*kinds: str) -> Array:
        return rows[np.isin(meanings, kinds)[cells]]

    others, numbers = where("other mark", "list"), values[np.isfinite(values)]
    has_own_mark = (np.delete(values, others) % 1 > 0).any()
    result.counts["cell(s) with < or > as their limit"] = len(where("limit"))
    result.counts["cell(s) with the other decimal mark"] = len(others)
    if options.decimal == "auto" and "other mark" not in meanings and not has_own_mark:
        levels = tuple(sorted(filter(None, frame.words(at)[0]))[:20]) if "list" in meanings else ()
        result.fault(
            where("list"),
            "which could be a number or a list of ticked boxes; give --decimal comma, or "
            + declare(column, type="category", levels=levels),
        )
    if len(others) and ("grouped" in meanings or (frame.one_mark and has_own_mark)):
        result.fault(others, "but other cells may have another decimal mark; write them all alike")
    result.fault(
        where("ambiguous"),
        "and the file does not show whether that mark is the decimal one or groups thousands; give "
        "--decimal comma if the file's decimal mark is the comma, or else --decimal point",
    )
    result.counts["cell(s) with grouped thousands"] = len(where("grouped"))
    if not np.isin(numbers, [0, 1, *_codes(column)]).all():
        fix = "correct it, or list it under missing"
        result.fault(where("answer"), f"but its numbers are not just 0 and 1; {fix}")
    unfit = where("word")
    spelled = tuple(word for word, own in zip(words, meanings, strict=True) if own == "word")
    if len(unfit) > len(numbers):
        fix = "write plain numbers, or leave the column out with --ignore-columns"
        if len(spelled) <= 10:
            category = Column(column.name, column.role, "category", spelled)
            fix += f", or with --kind table {declare(category)}"
        result.fault(unfit, f"which is no number; {fix}")
    elif options.missing == "error":
        fix = declare(column, missing=(*column.missing, *spelled[:10]))
        result.fault(unfit, f"which is no number; correct it, or if it stands for a gap, {fix}")
    else:
        result.counts["non-numeric cell(s) as gaps"] = len(unfit)


def _meaning(word: str, mark: str | None, missing: set[str]) -> tuple[str, float | None]:
    """What kind of cell it is, and its value."""
    if is_gap(word) or (key := level_key(word)) in missing:
        return "gap", None
    if (found := number(word)) is None:
        return ("answer", ANSWERS[key]) if _answers([key]) else ("word", None)
    if (value := found.value(mark)) is None:
        return "ambiguous", None
    if found.is_limit:
        return "limit", value
    if is_ticked_list(word):
        return "list", value
    if found.mark == ("." if mark == "," else ","):
        return "other mark", value
    return "grouped" if found.value(None) is None and value % 1 == 0 else "number", value
