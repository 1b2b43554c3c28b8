"""Deciding which columns are ids, donors, labels and features."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from fedsc.errors import InputError
from fedsc.numerics.points import Array
from fedsc.readers.names import (
    counted,
    find_all,
    listed,
    loose,
    named_like_donor,
    named_like_id,
    named_like_label,
    numbered_names,
    tool_summary,
)
from fedsc.readers.source import Reading, Source, as_text
from fedsc.schema import suggest

_WHOLE = re.compile(r"(-?\d{1,30})([.,]0*)?")


class Roles:
    """Hands out a source's columns. Those still `free` at the end are the features."""

    def __init__(self, source: Source, reading: Reading) -> None:
        options, features = reading.options, reading.features
        self.source, self.options, self.features = source, options, features
        self.notes, self.warnings = reading.notes, reading.warnings
        self.free = dict(enumerate(source.columns))
        self.is_table = source.numeric is not None
        known = find_all(self.free, features) if features and source.named else []
        self.kept = {c for name in options.keep_columns for c in self._find(name)}
        self.kept.update(column for columns in known for column in columns)
        for name in options.ignore_columns:
            found = self._find(name)
            is_set_aside = loose(name) in map(loose, source.set_aside)
            if not found and features is None and self.is_table and not is_set_aside:
                raise self._no_such_column(name, "--ignore-columns")
            self._skip(found, "ignored")

    def column(self, name: str | None, flag: str, required: bool = True) -> list[str] | None:
        """The text of the column that an option names, which then is no feature."""
        if name is None:
            return None
        annotations = self.source.annotations
        for other in [name, *annotations]:
            if other in annotations and loose(other) == loose(name):
                return as_text(annotations[other])
        found = self._find(name)
        if len(found) > 1:
            raise InputError(f"has {len(found)} columns named {name!r}; rename all but one")
        if found:
            self.free.pop(found[0], None)
            return self.source.text(found[0])
        if required:
            raise self._no_such_column(name, flag)
        return None

    def ids(self) -> tuple[str, list[str]]:
        """What the ids were taken from, and the ids."""
        source, name = self.source, self.options.id_column
        # Formats with ids of their own, or with no columns to name, may be mixed with tables.
        required = self.is_table and source.named and source.ids is None
        if (given := self.column(name, "--id-column", required)) is not None:
            return f"column {name!r}", given
        if source.ids is not None:
            return source.ids
        if (column := self._likely_ids()) is not None:
            found = self.free.pop(column)
            origin = f"column {found!r}" if found else "the unnamed first column"
            return origin if source.named else found, source.text(column)
        return "the row numbers", [str(row) for row in range(source.records)]

    def feature_columns(self) -> tuple[Array, list[str]]:
        source, features = self.source, self.features
        self._warn_of_donors()
        self._leave_out_unnamed()
        by_position = features is not None and not self._names_are_comparable(features)
        if features is None or by_position:
            self._leave_out_what_is_no_feature(len(features or ()))
            names = list(self.free.values())
            if not source.named and not names[0].startswith("pixel_"):
                names = numbered_names(len(names))
            if features is None:
                _refuse_repeats([name for name, count in Counter(names).items() if count > 1])
            else:
                self._match_by_position(features)
            return np.array(list(self.free)), list(features or names)

        found = find_all(self.free, features)
        missing = [name for name, columns in zip(features, found, strict=True) if not columns]
        if missing:
            hint = "if the first file has its features in rows, give --features-in-rows"
            if len(missing) < len(features):
                hint = (
                    "to use only what all files share, give --shared-features to `fedsc cluster`, "
                    "or each file to `study init --features-from`"
                )
            raise InputError(
                f"lacks {len(missing):,} of the {counted(len(features), 'feature')}: "
                f"{listed(missing, 10)}; add or rename them; {hint}"
            )
        chosen = [columns[0] for columns in found]
        uses = Counter(chosen)
        _refuse_repeats(
            [n for n, c in zip(features, found, strict=True) if len(c) > 1 or uses[c[0]] > 1]
        )
        self._skip([column for column in self.free if column not in uses], "ignored extra")
        return np.array(chosen), list(features)

    def offered_features(self) -> list[str]:
        """All that could be features, with those among the known ones spelled as they are."""
        if self.features is None or not self._names_are_comparable(self.features):
            return self.feature_columns()[1]
        found = zip(self.features, find_all(self.free, self.features), strict=True)
        known = {column: name for name, columns in found for column in columns}
        numeric = self.source.numeric
        usable = [c for c in self.free if c in known or numeric is None or numeric[c]]
        usable = [c for c in usable if c in known or not tool_summary(self.free[c])]
        return [known.get(column, self.free[column]) for column in usable]

    def _names_are_comparable(self, features: Sequence[str]) -> bool:
        if self.source.named:
            return list(features) != numbered_names(len(features)) or all(
                find_all(self.free, features)
            )
        return features[0] == self.source.columns[0] and features[0].startswith("pixel_")

    def _match_by_position(self, features: Sequence[str]) -> None:
        if len(self.free) != len(features):
            raise InputError(
                f"has {counted(len(self.free), 'feature')}, but {len(features):,} are expected, "
                "and there are no names to match them by; check the columns, or give "
                "--id-column, --ignore-columns or --features-in-rows"
            )
        self.notes.append("features matched by position")
        if self.source.named:
            self.warnings.append(
                "the features were taken from a file without names, so this file's names are not "
                "used; make sure that its columns are in the same order"
            )

    def _find(self, name: str) -> list[int]:
        columns = self.source.columns
        found = [column for column, other in enumerate(columns) if other == name]
        found = found or [c for c, other in enumerate(columns) if loose(other) == loose(name)]
        if not found and name.isdecimal() and 1 <= int(name) <= len(columns):
            return [int(name) - 1]
        return found

    def _no_such_column(self, name: str, flag: str) -> InputError:
        choices = [*self.source.annotations, *self.source.columns]
        close = suggest(name, choices).partition("Choose")[0]
        return InputError(f"has no column {name!r} for {flag}; {close}It has {listed(choices, 8)}")

    def _skip(self, columns: list[int], how: str) -> None:
        names = [self.free.pop(column) for column in columns if column in self.free]
        if names:
            what = "row" if self.source.turned else "column"
            self.notes.append(f"{how} {what}{'s' * (len(names) > 1)} {listed(names, 3)}")

    def _likely_ids(self) -> int | None:
        source = self.source
        if source.numeric is None:
            return None
        free = {column: name for column, name in self.free.items() if column not in self.kept}
        named = [column for column, name in free.items() if named_like_id(name)]
        exact = [column for column in named if loose(free[column]) == "id"]
        if exact:
            return exact[0]
        first = [0] if 0 in free else []
        named.sort(key=lambda column: loose(free[column]) in ("index", "unnamed: 0"))
        for column in named + first:
            values = source.text(column)
            some = values[:: len(values) // 1000 + 1]
            worded = 2 * sum(bool(re.search(r"[^\W\d_eE]", v)) for v in some) > len(some)
            id_like = worded or bool(re.search(r"(?m)^0\d[\d -]*$", "\n".join(values)))
            id_like = id_like or not source.numeric[column] or (source.indexed and not column)
            if not free[column] or (
                len(set(values)) == len(values)
                and (id_like or (column in named and self._whole_numbers(column) is not None))
            ):
                return column
        return None

    def _whole_numbers(self, column: int) -> list[int] | None:
        """The column's numbers, if all of them are whole."""
        cells, numbers = self.source.text(column), dict[str, int]()
        for cell in (cell for cell in cells if cell not in numbers):
            if whole := _WHOLE.fullmatch(cell):
                numbers[cell] = int(whole[1])
            elif re.search(r"\d", cell):
                return None
        return [numbers[cell] for cell in cells if cell in numbers]

    def _warn_of_donors(self) -> None:
        source = self.source
        if self.options.donor_column is not None:
            return
        columns = [c for c in self.free if c not in self.kept] if self.is_table else []
        names = [*source.annotations, *(self.free[column] for column in columns)]
        for name in filter(named_like_donor, names):
            values = as_text(source.annotations[name]) if name in source.annotations else None
            if len(set(values or source.text(source.columns.index(name)))) < source.records:
                self.warnings.append(
                    f"several records share a value of {name!r}; give --donor-column to count "
                    "donors, not records, towards min_cluster_size"
                )

    def _leave_out_unnamed(self) -> None:
        """Numbers under no name suggest a shifted header, unless they number the rows."""
        numeric = self.source.numeric
        for column in [column for column, name in self.free.items() if not name]:
            if numeric is not None and column and numeric[column]:
                row = next(r for r, cell in enumerate(self.source.text(column)) if cell)
                raise InputError(
                    f"{self.source.place(row, column)} holds a number, but the column has no "
                    f"name; name it, or give --ignore-columns {column + 1}"
                )
            del self.free[column]
            self.notes.append("skipped an unnamed column")

    def _leave_out_what_is_no_feature(self, expected: int) -> None:
        numeric = self.source.numeric
        if numeric is not None:
            unsure = [column for column in self.free if column not in self.kept]
            self._skip([column for column in unsure if not numeric[column]], "skipped non-numeric")
            self._skip([c for c in unsure if tool_summary(self.free.get(c, ""))], "skipped summary")
            for column in unsure:
                name = self.free.get(column, "")
                suspect = named_like_id(name) or named_like_label(name)
                if suspect and self._whole_numbers(column) is not None:
                    self._skip([column], "skipped")
                    self.warnings.append(
                        f"column {name!r} looks like ids or labels, so it is not a feature; settle "
                        "it with --id-column, --label-column, --ignore-columns or --keep-columns"
                    )
            if len(self.free) > 3 and len(self.free) != expected:
                self._refuse_odd_edges()
        if not self.free:
            raise InputError("has no columns of numbers to use as features; check the options")

    def _refuse_odd_edges(self) -> None:
        """Ids and labels under any other name stand first or last, and are unlike the rest."""
        columns = list(self.free)
        inner = columns[1:-1]
        sample = inner[:: len(inner) // 20 + 1]
        stems = {re.sub(r"\d+", "", self.free[column]) for column in inner}
        for column in (columns[0], columns[-1]):
            values = self._whole_numbers(column)
            if column in self.kept or values is None or len(values) < 8:
                continue
            name, distinct = self.free[column], len(set(values))
            like_ids = distinct == self.source.records and (
                values == sorted(values)
                or max(values) - min(values) < 2 * distinct
                or not (self.source.numbers(np.array(sample)) * 10 > min(values)).any()
            )
            odd_name = len(stems) == 1 and re.sub(r"\d+", "", name) not in stems and len(inner) > 2
            alone_whole = all(self._whole_numbers(other) is None for other in sample)
            like_codes = 1 < distinct <= len(values) / 3 or (
                distinct == len(values) and len(str(min(values))) == len(str(max(values)))
            )
            if like_ids or (like_codes and (odd_name or alone_whole)):
                raise InputError(
                    f"column {name!r} holds whole numbers that could be ids or labels; name it "
                    "with --id-column, --label-column or --ignore-columns, or with --keep-columns "
                    "if it is a feature"
                )


def _refuse_repeats(names: list[str]) -> None:
    if names:
        raise InputError(
            f"has more than one column for the feature{'s' * (len(names) > 1)} {listed(names, 10)}"
            "; rename them, leave them out with --ignore-columns, or take other names with "
            "--feature-column (in 10x data, `id`)"
        )
