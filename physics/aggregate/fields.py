"""One gridded variable of one NetCDF file: its description, and its values block by block."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from emulators.data.errors import EmulithError, format_list, make_unknown_name_error
from emulators.tables import normalize_label
from emulators.tables.formats import cf
from physics.aggregate.grid import Grid, read_grid
from physics.aggregate.labels import Labels
from physics.aggregate.step_reader import open_step_reader
from physics.aggregate.variables import KINDS, Conversion, find_variable, get_conversion

# The usual number of values in a block, and the maximum, which applies to long chunks along time.
BLOCK_VALUE_COUNT = 2**21
_MAX_BLOCK_VALUE_COUNT = 2**26
# The value in `select` that makes a dimension a scenario label.
SELECT_ALL = "all"


class Block(NamedTuple):
    """Packed `values` [step, cell] of some `steps`. Only if `has_gaps` may any be NaN."""

    steps: slice
    values: np.ndarray
    has_gaps: bool


@dataclass(frozen=True, eq=False)
class Field:
    """A variable whose values become the output unit by `packing`, and then by `conversion`.

    `indices` has the selected index along further dimensions, and `labels` those that are scenario
    labels. The layers along any other dimension are merged.
    """

    path: Path
    name: str
    kind: str
    unit: str
    packing: cf.Packing
    conversion: Conversion
    grid: Grid
    time: cf.TimeAxis
    time_dimension: str
    sizes: Mapping[str, int]
    attributes: Mapping[Hashable, Any]
    chunk_steps: int
    indices: Mapping[str, int]
    labels: Labels = ()

    def convert(self, values: np.ndarray) -> np.ndarray:
        """Return a block's values in the output unit, taking a rate per month as per mean month."""
        unpacked = values * self.packing.scale + self.packing.offset
        return unpacked * self.conversion.scale + self.conversion.offset

    def read_blocks(self, start: int, stop: int) -> Iterator[Block]:
        """Yield the steps from `start` to `stop`, in bounded memory."""
        dimensions = list(self.sizes)
        axes = [dimensions.index(name) for name in (self.time_dimension, *self.grid.dimensions)]
        slices = {name: slice(index, index + 1) for name, index in self.indices.items()}
        step_size = np.prod(list(self.sizes.values())) // self.sizes[self.time_dimension]
        chunk_steps = max(1, min(self.chunk_steps, _MAX_BLOCK_VALUE_COUNT // step_size))
        block_steps = int(max(1, BLOCK_VALUE_COUNT // (step_size * chunk_steps)) * chunk_steps)
        with open_step_reader(self.path, self.name, axes[0]) as read_stored:
            for first in range(start - start % block_steps, stop, block_steps):
                steps = slice(max(first, start), min(first + block_steps, stop))
                slices[self.time_dimension] = steps
                try:
                    stored = read_stored(tuple(slices.get(dim, slice(None)) for dim in dimensions))
                except (RuntimeError, OSError) as error:
                    raise EmulithError(f"{self.path} is damaged: {error}") from None
                stored = np.moveaxis(stored, axes, (0, -2, -1))
                yield self._decode_block(
                    steps, stored.reshape(len(stored), -1, self.grid.areas.size)
                )

    def _decode_block(self, steps: slice, values: np.ndarray) -> Block:
        """Decode and check stored values, [step, layer, cell]."""
        stored = xr.Variable(("step", "layer", "cell"), values, self.attributes)
        minimum, maximum = values.min(), values.max()
        has_gaps = cf.needs_decoding(stored, minimum, maximum)
        if has_gaps:
            values = cf.decode_values(stored).values
            minimum, maximum = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
        self._check_range(self.convert(np.array([minimum, maximum], float)))
        values = values.astype(np.result_type(values, np.float32), copy=False)
        return Block(
            steps, values[:, 0] if values.shape[1] == 1 else self._merge_layers(values), has_gaps
        )

    def _merge_layers(self, values: np.ndarray) -> np.ndarray:
        """Merge layers that never disagree, such as ERA5's final and preliminary `expver`."""
        merged = np.fmax.reduce(values, axis=1)
        if (np.fmin.reduce(values, axis=1) < merged).any():
            resolved = {self.time_dimension, *self.grid.dimensions, *self.indices}
            name = next(dim for dim, size in self.sizes.items() if size > 1 and dim not in resolved)
            raise EmulithError(
                f"{self.path}: {self.name} has {self.sizes[name]} values along {name!r}, and they "
                f"differ. Choose one with --select {name}=VALUE, or make each a scenario with "
                f"--select {name}={SELECT_ALL}."
            )
        return merged

    def _check_range(self, extremes: np.ndarray) -> None:
        kind, conversion = KINDS[self.kind], self.conversion
        lower, upper = kind.anomaly_range if conversion.is_anomaly else kind.absolute_range
        for extreme in extremes:
            if extreme < lower or extreme > upper:
                raise EmulithError(
                    f"{self.path}: {self.name} reaches {extreme:g} {kind.unit}; expected {lower:g} "
                    f"to {upper:g}. Check that _FillValue declares its missing values, and its "
                    f"unit, {self.unit!r}, which --unit {self.kind}=UNIT overrides (delta_degC for "
                    "temperature anomalies)."
                )


def read_fields(
    path: Path, names: Mapping[str, str], units: Mapping[str, str], select: Mapping[str, object]
) -> list[Field]:
    """Describe a file's temperature and precipitation.

    `names` and `units`, by kind, override the file's. `select` has a coordinate value, or `all`,
    for further dimensions.
    """
    fields = []
    with cf.open_dataset(path) as dataset:
        for kind in KINDS:
            if name := find_variable(dataset, kind, names.get(kind), path):
                field = _describe_field(dataset, path, name, kind, units.get(kind))
                fields += _select_layers(dataset, field, select)
        if not fields:
            expected = (names.get(kind, KINDS[kind].description) for kind in KINDS)
            raise EmulithError(
                f"{path} has no {' or '.join(expected)} among "
                f"{format_list(dataset.data_vars)}. Name it with --variable temperature=NAME or "
                "--variable precipitation=NAME."
            )
    return fields


def _describe_field(
    dataset: xr.Dataset, path: Path, name: str, kind: str, unit: str | None
) -> Field:
    variable, context = dataset.variables[name], f"{path}: {name}"
    if (grid := read_grid(dataset, name, context)) is None:
        raise EmulithError(f"{context} is not on a grid with latitudes and longitudes.")
    time_names = [
        other_name
        for other_name, other in dataset.variables.items()
        if other.ndim == 1 and other.dims[0] in variable.dims and cf.has_time_units(other)
    ]
    if not time_names:
        raise EmulithError(
            f"{context} has no time axis, with units such as 'days since 1850-01-01'."
        )
    time_name = min(time_names, key=lambda other_name: other_name not in dataset.dims)
    time_dimension = str(dataset.variables[time_name].dims[0])
    chunk_sizes = variable.encoding.get("chunksizes") or (1,) * variable.ndim
    packing, attributes = cf.split_packing(variable.attrs)
    return Field(
        path,
        name,
        kind,
        unit=unit or cf.get_unit(variable.attrs),
        packing=packing,
        conversion=get_conversion(kind, name, variable.attrs, unit, context),
        grid=grid,
        time=cf.decode_time(dataset, time_name, str(path)),
        time_dimension=time_dimension,
        sizes={str(dimension): size for dimension, size in variable.sizes.items()},
        attributes=attributes,
        chunk_steps=chunk_sizes[variable.dims.index(time_dimension)],
        indices={},
    )


def _select_layers(dataset: xr.Dataset, field: Field, select: Mapping[str, object]) -> list[Field]:
    """Return a field for each combination of the selected coordinate values."""
    choices: dict[str, list[tuple[int, str]]] = {}
    for dimension in field.sizes.keys() - {field.time_dimension, *field.grid.dimensions}:
        if dimension in select:
            values = dataset[dimension].values.astype(str).tolist()
            choices[dimension] = [
                (index, value)
                for index, value in enumerate(values)
                if normalize_label(select[dimension]) in (SELECT_ALL, normalize_label(value))
            ]
            if not choices[dimension]:
                raise make_unknown_name_error(
                    f"{dimension} in {field.path}", select[dimension], values
                )
    fields = []
    for combination in product(*choices.values()):
        selected = dict(zip(choices, combination, strict=True))
        indices = {name: index for name, (index, _) in selected.items()}
        labels = tuple(
            (name, value)
            for name, (_, value) in selected.items()
            if normalize_label(select[name]) == SELECT_ALL
        )
        fields.append(replace(field, indices=indices, labels=labels))
    return fields
