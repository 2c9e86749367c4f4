"""Converting the outputs of a model to another unit."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from emulators.data.units import get_conversion_factor
from emulators.model.emulator_model import EmulatorModel


def convert_output_unit[Model: EmulatorModel](model: Model, unit: str) -> Model:
    """Return `model` with its values, bounds, intervals and the card's errors in `unit`.

    Raises:
        EmulithError: If a sector states no unit, or one that cannot be converted to `unit`.
    """
    sectors, sector_factors = {}, {}
    for name, sector in model.outputs.sectors.items():
        factor = get_conversion_factor(name, sector.unit or "no stated unit", unit)
        lower, upper = (None if bound is None else bound * factor for bound in sector.bounds)
        sectors[name] = replace(sector, unit=unit, bounds=(lower, upper))
        sector_factors[name] = factor
    factors = np.array([sector_factors[sector] for sector, _ in model.outputs.targets])
    stacks = []
    for stack in model.stacks:
        scale = factors[stack.targets][:, None]
        if stack.transform:
            stacks.append(replace(stack, weight=stack.weight * scale))
        else:
            stacks.append(replace(stack, mean=stack.mean * scale, std=stack.std * scale))
    intervals = model.outputs.intervals and model.outputs.intervals.convert_unit(factors)
    outputs = replace(model.outputs, sectors=sectors, intervals=intervals)
    card = _scale_card_errors(model.card, sector_factors)
    return replace(model, stacks=tuple(stacks), outputs=outputs, card=card)


def _scale_card_errors(card: Mapping[str, Any], factors: Mapping[str, float]) -> Mapping[str, Any]:
    """Return `card` with the scores that have a unit multiplied by their sector's factor."""
    if "scores" not in card:
        return card
    # A sector whose fit diverged has scores, but no outputs and therefore no factor.
    scores = [
        row
        | {
            metric: row[metric] * factors[row["sector"]]
            for metric in ("rmse", "bias")
            if row.get(metric) is not None and row["sector"] in factors
        }
        for row in card["scores"]
    ]
    return {**card, "scores": scores}
