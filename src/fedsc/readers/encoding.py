"""One column's cells as its declaration reads them. Each cell is read on its own."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from fedsc.errors import InputError
from fedsc.numerics.points import Array
from fedsc.readers.cells import ANSWERS, GAPS, is_gap, is_ticked_list, number
from fedsc.readers.columns import ANY_RARE_WORD, RARE, Column
from fedsc.readers.columns_file import line
from fedsc.readers.names import level_key, listed, natural
from fedsc.readers.source import Frame, as_text

GAP, UNKNOWN = -1, -2  # in place of a level
_MOST_FAULTS = 20


def declare(column: Column, **changes: object) -> str:
    return f"declare it in --columns as: {line(replace(column, **changes))}"  # type: ignore[arg-type]


def level_codes(words: list[str], column: Column) -> Array:
    """Each word's level, or GAP or UNKNOWN."""
    codes = dict.fromkeys([*GAPS, *map(_key, column.missing)], GAP)
    codes |= {_key(level): code for code, level in enumerate(column.levels)}
    if column.blank:
        codes[""] = codes[_key(column.blank)]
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


class Encoder:
    """Reads a frame's columns, and gathers all faults before it refuses the file."""

    def __init__(self, frame: Frame) -> None:
        self.frame, self.faults = frame, list[str]()
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)  # of cells not read as typed
        self._unfit_rows: Counter[int] = Counter()

    def encode(self, at: int, column: Column) -> Array:
        """A number in its own unit, or a 0 or 1 for each level; NaN for a gap."""
        return self._category(at, column) if column.levels else self._number(at, column)[:, None]

    def fault(self, at: int, cells: Array, text: str) -> None:
        if len(rows := np.flatnonzero(cells)):
            word = self.frame.words(at, rows[:1])[0][0]
            more = f" ({len(rows):,} such cells)" * (len(rows) > 1)
            self.faults.append(f"{self.frame.place(rows[0], at)} holds {word!r:.40}{more}, {text}")
            self._unfit_rows.update(rows.tolist() if len(rows) < 5 else ())

    @property
    def has_enough_faults(self) -> bool:
        return len(self.faults) > _MOST_FAULTS

    def is_limit(self, at: int, cells: Array) -> bool:
        found = number(self.frame.words(at, np.flatnonzero(cells)[:1])[0][0])
        return bool(found and found.is_limit)

    def finish(self, width: int) -> None:
        """Refuse the faults, or else note the cells that were not read as typed."""
        for row, count in self._unfit_rows.most_common(1):
            if 2 * count >= max(4, width) and 2 * len(self._unfit_rows) < self.frame.records:
                place = self.frame.place(row, 0).partition(",")[0]
                raise InputError(f"{place} is no record: its cells do not fit; remove it")
        if faults := self.faults[:_MOST_FAULTS]:
            heading = [f"has {len(faults)}{' and more' * self.has_enough_faults} faults:"]
            raise InputError("\n  ".join(heading * (len(faults) > 1) + faults))
        for what, counts in self._counts.items():
            if names := list(+counts):
                note = f"read {counts.total():,} {what} in {listed(names, 3)}"
                self.frame.reading.notes.append(note)

    def _count(self, column: Column, what: str, cells: Array) -> None:
        self._counts[what][column.name] += int(cells.sum())

    def _category(self, at: int, column: Column) -> Array:
        words, cells = self.frame.words(at)
        codes = level_codes(words, column)
        if (codes == UNKNOWN).any():  # the levels may be the codes behind the file's labels
            behind = self.frame.numbers(at)[np.unique(cells, return_index=True)[1]]
            own = level_codes(as_text(behind), column)
            codes = np.where((codes == UNKNOWN) & np.isfinite(behind), own, codes)
        unknown = codes == UNKNOWN
        if ANY_RARE_WORD in column.missing and unknown[cells].mean() < 0.5:
            rare = unknown & (np.bincount(cells) < RARE)
            self._count(column, "rare word(s) as gaps", rare[cells])
            unknown &= ~rare
        others = [words[word] for word in np.flatnonzero(unknown)]
        self.fault(
            at,
            unknown[cells],
            f"which is none of its levels {listed(column.levels, 8)}; correct it, list it under "
            f"missing, or {declare(column, levels=(*column.levels, *others[:10]))}",
        )
        return one_hot(codes[cells], len(column.levels))

    def _number(self, at: int, column: Column) -> Array:
        values = self.frame.numbers(at).copy()
        codes = [own.readings[own.mark or "."] for own in map(number, column.missing) if own]
        if not np.isfinite(values).all():
            self._read_words(at, column, values, codes)
        coded = np.isin(values, np.array(codes, values.dtype))
        self._count(column, "missing code(s) as gaps", coded)
        values[coded] = np.nan
        for end, side, is_beyond in (("low", "below", np.less), ("high", "above", np.greater)):
            if (limit := getattr(column, end)) is not None:
                self.fault(
                    at,
                    beyond := is_beyond(values, limit),
                    f"which is {side} its declared {end} of {limit:g}{f' {column.unit}'.rstrip()}; "
                    "correct it or its unit, list it under missing, or widen the range",
                )
                values[beyond] = np.nan
        self.fault(
            at,
            np.isfinite(values) & ~np.isfinite(column.transformed(values)),
            f"which has no {column.transform}; correct it, list it under missing, or declare "
            "another transform, such as log1p",
        )
        return values

    def _read_words(self, at: int, column: Column, values: Array, codes: list[float]) -> None:
        """Fill in the values of the cells that are not plainly numbers."""
        frame, options = self.frame, self.frame.reading.options
        words, cells = frame.words(at, rows := np.flatnonzero(~np.isfinite(values)))
        missing = set(map(level_key, column.missing))
        meanings, read = zip(*(_meaning(word, frame.mark, missing) for word in words), strict=True)
        values[rows] = np.array(read, float)[cells]
        if column.blank and "" in words:
            values[rows[cells == words.index("")]] = column.blank_value
        if set(meanings) == {"gap"}:
            return

        def where(*kinds: str) -> Array:
            found = np.zeros(len(values), bool)
            found[rows] = np.isin(meanings, kinds)[cells]
            return found

        others, numbers = where("other mark", "list"), values[np.isfinite(values)]
        has_own_mark = (values[~others] % 1 > 0).any()
        self._count(column, "cell(s) with < or > as their limit", where("limit"))
        self._count(column, "cell(s) with the other decimal mark", others)
        self._count(column, "cell(s) with grouped thousands", where("grouped"))
        if options.decimal == "auto" and "other mark" not in meanings and not has_own_mark:
            levels = tuple(sorted(filter(None, frame.words(at)[0]))[:20])
            fix = f"give --decimal comma, or {declare(column, type='category', levels=levels)}"
            self.fault(at, where("list"), f"which could be a number or ticked boxes; {fix}")
        if "grouped" in meanings or (frame.one_mark and has_own_mark):
            self.fault(at, others, "but other cells may have another decimal mark; write all alike")
        self.fault(
            at,
            where("ambiguous"),
            "and the file does not show whether that mark is the decimal one or groups thousands; "
            "give --decimal comma if the file's decimal mark is the comma, or else --decimal point",
        )
        if not np.isin(numbers, [0, 1, *codes]).all():
            fix = "correct it, or list it under missing"
            self.fault(at, where("answer"), f"but its numbers are not just 0 and 1; {fix}")
        unfit = where("word")
        spelled = tuple(word for word, own in zip(words, meanings, strict=True) if own == "word")
        if unfit.sum() > len(numbers):
            fix = "write plain numbers, or leave the column out with --ignore-columns"
            if len(spelled) <= 10:
                category = Column(column.name, column.role, "category", spelled)
                fix += f", or with --kind table {declare(category)}"
            self.fault(at, unfit, f"which is no number; {fix}")
        elif options.missing == "error":
            fix = declare(column, missing=(*column.missing, *spelled[:10]))
            self.fault(
                at, unfit, f"which is no number; correct it, or if it stands for a gap, {fix}"
            )
        else:
            self._count(column, "non-numeric cell(s) as gaps", unfit)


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
