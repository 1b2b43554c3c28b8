"""From a table of text or typed columns to a frame. Its records may be rows or columns."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedsc.numerics.points import Array
from fedsc.readers.cells import GROUPED, is_gap, is_ticked_list, number, plain_numbers
from fedsc.readers.limits import check_size
from fedsc.readers.names import listed, loose
from fedsc.readers.source import Frame, Reading, cell_text

_NUMBERS = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
# The fixed columns of featureCounts, BED and taxonomy tables, and the fixed rows of HTSeq and STAR.
_ABOUT_FEATURES = re.compile(
    r"((gene|transcript|effective|eff|exon) ?)?(length|width|description|(bio)?type)|"
    r"(?P<placed>chr|chrom|chromosome( name)?|seqnames?|strand)|entrez ?(gene)? ?(id)?|"
    r"taxonomy|(consensus ?)?lineage|(ncbi )?tax(on|onomy)? ?id"
)
_POSITION = re.compile(r"(chrom ?|gene )?(start|end|stop)( position)?")
READS_OF_NO_GENE = re.compile(
    r"x? ?(no feature|ambiguous|too low aqual|not aligned|alignment not unique)|"
    r"n (unmapped|multimapping|nofeature|ambiguous)"
)


def table_frame(
    table: pa.Table,
    header: Sequence[str] | None,
    rows: Array,
    reading: Reading,
    delimiter: str = "",
    described: int = 0,
) -> Frame:
    """`rows` are the table's in its file. In GCT, the first `described` columns are no records."""
    check_size(*table.shape)
    top, columns = header or [""] * table.num_columns, table.columns
    places = [
        c for c, own in enumerate(columns) if top[c] or pc.any(pc.not_equal(_text(own), "")).as_py()
    ]
    names, columns = [top[c] for c in places], [columns[c] for c in places]
    across = names if header else []
    side, down, about = None, list[str](), np.zeros(len(names), bool)
    if reading.options.features_in_rows or 2 * reading.matches(across) < len(reading.expected):
        about = _about_features(names) | (np.arange(len(names)) < described)
        side = _column_of_names(columns, names, about, reading)
        down = [] if side is None else _text(columns[side]).to_pylist()
    if not reading.features_are_rows(across, down):
        if not down and not reading.known and _look_like_genes(names, columns):
            reading.warnings.append("its rows look like genes; if so, give --features-in-rows")
        if header is None:
            names = [f"column {place + 1}" for place in places]
            reading.notes.append("no header")
        shown = [name or place + 1 for name, place in zip(names, places, strict=True)]
        frame = _parsed(columns, names, reading, delimiter)
        frame.place = lambda row, column: f"row {rows[row] + 1}, column {shown[column]!r}"
        frame.named = header is not None
        return frame

    options = reading.options
    ignored, kept = (set(map(loose, own)) for own in (options.ignore_columns, options.keep_columns))
    records = [
        c
        for c, key in enumerate(map(loose, names))
        if c != side and (key in kept or not (about[c] or key in ignored or _worded(columns[c])))
    ]
    if others := [names[c] for c in sorted({*range(len(names))} - {*records, side})]:
        reading.notes.append(f"skipped {listed(others)}, not records")
    frame = _parsed([columns[c] for c in records], [], reading, delimiter)
    flat = cache(lambda: pa.concat_arrays([_text(columns[c]) for c in records]))
    frame.names, frame.values = down or [f"row {row + 1}" for row in rows], frame.values.T
    frame.cells = lambda feature: flat().take(feature + len(rows) * np.arange(len(records)))
    frame.place = lambda record, feature: (
        f"row {rows[feature] + 1} ({frame.names[feature]!r}), column {places[records[record]] + 1}"
    )
    frame.ids = ("the header", [names[c] for c in records]) if header else None
    frame.named, frame.turned, frame.coded = bool(down), True, ()
    return frame


def _strings(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if column.type == pa.large_string():
        column = column.cast(pa.string())
    if column.type != pa.string():
        return pa.chunked_array([list(map(cell_text, column.to_pylist()))], pa.string())
    return column.fill_null("") if column.null_count else column


def _text(column: pa.ChunkedArray) -> pa.Array:
    return pc.utf8_trim_whitespace(_strings(column).combine_chunks())


def _parsed(
    columns: list[pa.ChunkedArray], names: list[str], reading: Reading, delimiter: str
) -> Frame:
    typed = [any(test(column.type) for test in _NUMBERS) for column in columns]
    given = {"point": ".", "comma": ","}.get(reading.options.decimal)
    votes = _votes([own for own, is_typed in zip(columns, typed, strict=True) if not is_typed])
    shown = "," if votes[","] > votes["."] + votes["grouped"] else None
    # A sheet's own numbers have points, whatever its text has.
    shown = "." if votes["."] > votes[","] and delimiter else shown
    mark = given or (None if reading.private else shown)
    floats = [column.type for column in columns if pa.types.is_floating(column.type)]
    dtype = np.float32 if set(floats) == {pa.float32()} and len(floats) == sum(typed) else float
    values = np.empty((len(columns), len(columns[0]) if columns else 0), dtype)
    unusual = not votes["."] and (delimiter == ";" or votes[","] > 0)
    for at in np.flatnonzero(typed):
        values[at] = columns[at].cast(pa.float64(), safe=False).to_numpy()
    texts = np.flatnonzero(np.logical_not(typed) & bool(values.size))
    step = 1 + 2**14 // max(values.shape[1], 1)  # short columns are quicker to cast together
    for group in (texts[start : start + step] for start in range(0, len(texts), step)):
        chunks = [chunk for at in group for chunk in _strings(columns[at]).chunks]
        found = plain_numbers(pa.concat_arrays(chunks), mark or ".").reshape(len(group), -1)
        values[group] = found
        for at in () if given else group[(np.floor(found) < found).any(axis=1)]:
            if _is_doubtful(values[at], cells := _strings(columns[at]), unusual, shown):
                marked = pc.match_substring_regex(cells, "[.,]").to_numpy()
                values[at, marked] = np.nan  # so that they get a closer look
                mark = None if mark == "." else mark
    kinds = (pa.types.is_boolean, pa.types.is_dictionary)
    return Frame(
        reading,
        names,
        values.T,
        lambda row, column: f"row {row + 1}, column {names[column]!r}",
        lambda column: _strings(columns[column]).combine_chunks(),
        coded={c for c, own in enumerate(columns) if any(test(own.type) for test in kinds)},
        mark=mark,
        one_mark=bool(delimiter) and not given,
    )


def _votes(columns: list[pa.ChunkedArray]) -> Counter[str | None]:
    """How many of the first cells fit only one decimal mark, or are like 1.234."""
    cells = Counter(c for own in columns[:40] for c in _text(own[:40]).to_pylist())
    votes: Counter[str | None] = Counter()
    for word, count in cells.items():
        if found := number(word):
            kind = "grouped" if GROUPED.fullmatch(word) else "list" * is_ticked_list(word)
            votes[kind or found.mark] += count
    votes[","] += votes["list"] * (votes[","] > 0)
    return votes


def _is_doubtful(values: Array, cells: pa.ChunkedArray, unusual: bool, shown: str | None) -> bool:
    """Whether a column's fractions could as well be thousands, or lists of ticked boxes."""
    is_whole = values == np.rint(values)
    rows = np.flatnonzero(~is_whole & np.isfinite(values))[:100]
    words = (str(cells[row]).strip() for row in rows)
    if shown == "," and "," in str(cells[rows[0]]):
        return (
            len(set(values[rows] // 1)) > 1 and len(rows) >= 10 and all(map(is_ticked_list, words))
        )
    if not all(map(GROUPED.fullmatch, words)):
        return False
    whole = np.flatnonzero(is_whole & (values != 0))[:100]
    whole = abs(values[[row for row in whole if "." not in str(cells[row])]])
    far = len(whole) and np.median(whole) > 10 * np.median(abs(values[rows]))
    return bool(unusual or far or (len(whole) and shown is None))


def _worded(column: pa.ChunkedArray) -> bool:
    if any(test(column.type) for test in _NUMBERS) or (
        len(column) and str(column[0]).replace(".", "", 1).isdigit()
    ):
        return False
    cells = [cell for cell in _text(column[:50]).to_pylist() if not is_gap(cell)]
    return 2 * sum(number(cell) is None for cell in cells) > len(cells)


def _about_features(header: Sequence[str]) -> Array:
    """Which columns describe features in rows. Alone, `Start` and `End` may be samples."""
    found = [_ABOUT_FEATURES.fullmatch(loose(name)) for name in header]
    placed = any(own and own["placed"] for own in found)
    positions = [placed and _POSITION.fullmatch(loose(name)) for name in header]
    about = np.array([bool(a or b) for a, b in zip(found, positions, strict=True)], bool)
    about[:1] |= any(header) and not header[0]
    return about


def _column_of_names(
    columns: list[pa.ChunkedArray], names: list[str], about: Array, reading: Reading
) -> int | None:
    """The column that would name the features, if they were in rows."""
    asked = reading.options.feature_column
    if asked and loose(asked) in map(loose, names):
        return list(map(loose, names)).index(loose(asked))
    worded = [c for c, column in enumerate(columns[:20]) if _worded(column)]
    # Numbers name the features too, under a heading that is unlike the records' ids.
    heading = any(names) and re.search(r"^$|id$|gene|feature|probe|protein", loose(names[0]))
    choices = [c for c in worded if not about[c] or not names[c]] + [0] * bool(heading) + worded
    if len(choices) < 2 or not reading.known:
        return next(iter(choices), None)
    return max(choices, key=lambda c: reading.matches(_text(columns[c]).to_pylist()))


def _look_like_genes(names: list[str], columns: list[pa.ChunkedArray]) -> bool:
    ends = [str(cell) for own in columns[:1] for cell in (*own[:4], *own[-5:])]
    summaries = any(READS_OF_NO_GENE.fullmatch(loose(cell)) for cell in ends)
    return summaries or bool({"Geneid", "ID_REF"} & set(names))
