"""The Parquet reader."""

from __future__ import annotations

from pathlib import Path

import pandas as pd

from emulators.data.errors import EmulithError, import_optional, make_damaged_file_error
from emulators.tables.conversion import promote_index
from emulators.tables.limits import check_size


def load_parquet(path: Path) -> pd.DataFrame:
    """Load a Parquet file.

    Args:
        path: The file.

    Returns:
        The table, with any named index as columns.

    Raises:
        EmulithError: If pyarrow is missing, or the file is damaged or too large.
    """
    arrow, parquet = (
        import_optional("pyarrow", "parquet"),
        import_optional("pyarrow.parquet", "parquet"),
    )
    try:
        metadata = parquet.read_metadata(path)
        check_size(metadata.num_rows * metadata.num_columns, str(path))
        return promote_index(pd.read_parquet(path)).reset_index(drop=True)
    except EmulithError:
        raise
    except (arrow.ArrowException, OSError, ValueError) as error:
        raise make_damaged_file_error(path, error) from None
