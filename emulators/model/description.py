"""The facts in an emulator's notebook summary."""

from emulators.data.errors import format_list
from emulators.model.emulator_model import EmulatorModel


def list_model_facts(model: EmulatorModel) -> dict[str, str]:
    """Return the form, inputs, outputs and training data of `model`, by term."""
    card = model.card
    sectors = (
        f"{name} ({sector.unit})" if sector.unit else name
        for name, sector in model.outputs.sectors.items()
    )
    return {
        "Form": str(card.get("settings", {}).get("form", "")),
        "Inputs": format_list(model.inputs.column_slices),
        "Targets": f"{len(model.targets):,} in {format_list(sectors)}",
        "Scenarios": str(card.get("scenarios", "")),
        "Years": "-".join(map(str, card.get("years") or ())),
        "Source": str(card.get("source", "")),
    }
