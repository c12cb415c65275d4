"""Data sets from IDX, NumPy, CSV and Parquet files."""

from dllogic.formats.data.arrays import read_idx
from dllogic.formats.data.references import Reference, load_dataset, parse_reference
from dllogic.formats.data.tables import Table, read_table

__all__ = ["Reference", "Table", "load_dataset", "parse_reference", "read_idx", "read_table"]
