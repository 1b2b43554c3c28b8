"""The cells of a text file or a sheet, before anything is known of its header."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fedsc.numerics.points import Array
from fedsc.readers.cells import NumberParser, trimmed

_BLOCK = 2**16  # cells that are parsed at once, which fit the processor's cache


@dataclass(frozen=True)
class Grid:
    """All cells are in one array, since an array for each column costs 12 kB, however short."""

    cells: pa.Array
    starts: Array  # where each row begins among the cells
    lengths: Array  # how many cells each row has
    delimiter: str = ""  # none in a sheet

    @classmethod
    def of_rows(cls, rows: Sequence[Sequence[str]]) -> "Grid":
        lengths = np.array([len(row) for row in rows], int)
        cells = pa.array([cell for row in rows for cell in row], pa.string())
        return cls(cells, np.cumsum(lengths) - lengths, lengths)

    def row(self, row: int, most: int | None = None) -> list[str]:
        return trimmed(self.cells.slice(self.starts[row], self.lengths[row])[:most])

    def take(self, rows: Array | int, columns: Array | int) -> pa.Array:
        """Rows and columns are broadcast. A cell beyond its row's end is empty."""
        places = np.ravel(self.starts[rows] + columns)
        beyond = np.ravel(columns >= self.lengths[rows])
        return self.cells.take(pa.array(places, mask=beyond)).fill_null("")

    def numbers(self, rows: Array, width: int) -> tuple[Array, Array]:
        """The values and forms of those rows, each of the shape (rows, width)."""
        values = np.empty((len(rows), width))
        forms = np.empty((len(rows), width), np.uint8)
        if not len(rows):
            return values, forms
        steps = np.diff(self.starts[rows])
        stride = int(np.median(steps)) if len(steps) else width
        stride = min(max(stride, width), width + 2)
        parser, count = NumberParser(stride), 1 + _BLOCK // stride
        for first in range(0, len(rows), count):
            block = slice(first, first + count)
            parsed = parser.parse(self._block(rows[block], width, stride))
            values[block], forms[block] = parsed[0][:, :width], parsed[1][:, :width]
        return values, forms

    def _block(self, rows: Array, width: int, stride: int) -> pa.Array:
        """`stride` cells for each row. Rows that lie so already are not copied."""
        cells = self.cells.slice(self.starts[rows[0]], len(rows) * stride)
        is_even = (np.diff(self.starts[rows]) == stride).all() and len(cells) == len(rows) * stride
        if is_even and (self.lengths[rows] >= width).all():
            return cells
        return self.take(rows[:, None], np.arange(stride))
