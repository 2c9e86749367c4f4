"""`emulith predict`: running an emulator on drivers, and writing the result to a file."""

import logging
from collections.abc import Mapping
from pathlib import Path

from numpy.typing import DTypeLike

from emulators.emulator import Emulator
from emulators.inference import prediction, sampling, streaming
from emulators.inference.features import DriverSource
from emulators.inference.region_map import RegionMap, RegionMembers
from emulators.loading import load
from emulators.model.baseline import Baseline
from emulators.model.error_model import COVERAGE
from emulators.tables.output_writer import OutputWriter
from emulators.tables.writing import get_table_suffix

logger = logging.getLogger(__name__)


def write_predictions(
    emulator: Emulator | str | Path,
    drivers: DriverSource,
    out: str | Path,
    *,
    baseline: Baseline = None,
    units: Mapping[str, str] | None = None,
    unit: str | None = None,
    regions: Mapping[str, RegionMembers] | str | Path | None = None,
    extrapolate: bool = False,
    columns: Mapping[str, str] | None = None,
    dtype: DTypeLike = "float64",
    level: float = COVERAGE,
    sample_count: int | None = None,
    seed: int = 0,
    force: bool = False,
) -> int:
    """Write the table of `Emulator.predict` to a file, in batches of scenarios.

    A failure leaves an existing file unchanged.

    Args:
        emulator: An emulator, or anything that `load` accepts.
        drivers: As in `Emulator.predict`.
        out: The output file. Its suffix is `.csv`, `.csv.gz`, `.parquet`, `.xlsx` or `.nc`.
        baseline: As in `Emulator.predict`.
        units: As in `Emulator.predict`.
        unit: The unit to convert the outputs to, as in `Emulator.in_unit`.
        regions: The regions to aggregate to, as in `RegionMap`.
        extrapolate: As in `Emulator.predict`.
        columns: As in `Emulator.predict`.
        dtype: As in `Emulator.predict`.
        level: As in `Emulator.predict`.
        sample_count: If given, the file has the table of `Emulator.sample` instead.
        seed: As in `Emulator.sample`.
        force: Whether to replace a file that Emulith did not write. An input is never replaced.

    Returns:
        The number of rows written.

    Raises:
        EmulithError: If the drivers are invalid, or `out` cannot or may not be written.
    """
    write_batches = streaming.WRITERS[get_table_suffix(out)]
    writer = OutputWriter([out], inputs=[emulator, drivers, regions], force=force)
    model = emulator if isinstance(emulator, Emulator) else load(emulator)
    model = model.in_unit(unit) if unit else model
    region_map = None if regions is None else RegionMap(model, regions)
    request = prediction.read_request(
        model,
        drivers,
        baseline=baseline,
        units=units,
        extrapolate=extrapolate,
        columns=columns,
        dtype=dtype,
        level=level,
        aggregation=region_map,
    )
    if sample_count is None:
        batches = streaming.compute_batches(model, request)
    else:
        request, batches = sampling.draw_batches(model, request, sample_count, seed)
    with writer.replace_file(out) as temporary:
        write_batches(request, batches, temporary)
    logger.info("Wrote %d rows to %s", request.row_count, out)
    return request.row_count
