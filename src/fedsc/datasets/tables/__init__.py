"""Users' own files, as they really save them. Each format's library is imported on first use."""

from fedsc.datasets.tables.labels_file import write_labels
from fedsc.datasets.tables.site_naming import site_names
from fedsc.datasets.tables.table import Table, read_table

__all__ = ["Table", "read_table", "site_names", "write_labels"]
