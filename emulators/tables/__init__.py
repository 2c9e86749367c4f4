"""Reading and writing of users' tables.

`sources` parses files (`files`, `formats`), DataFrames (`frames`) and Datasets (`datasets`) into
`TableRows`. `pivot` turns these into `LabeledArray`s, from which `impacts` and `drivers` build the
validated structures. `results` and `writing` produce output tables.
"""

from emulators.data.labels import normalize_label
from emulators.tables.drivers import read_drivers
from emulators.tables.files import read_table
from emulators.tables.impacts import read_ensemble
from emulators.tables.results import build_impacts_dataset, build_impacts_frame, iamc_frame
from emulators.tables.sources import Source
from emulators.tables.writing import write_table

__all__ = [
    "Source",
    "build_impacts_dataset",
    "build_impacts_frame",
    "iamc_frame",
    "normalize_label",
    "read_drivers",
    "read_ensemble",
    "read_table",
    "write_table",
]
