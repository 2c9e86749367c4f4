"""The `.emu` file: safetensors arrays, a JSON manifest and a checksum. See docs/file-format.md."""

import hashlib
import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from emulators.data.atomic_write import write_atomically
from emulators.data.ensemble import Target
from emulators.data.errors import EmulithError
from emulators.forms import FORMS
from emulators.model.card_tables import decode_card, encode_card
from emulators.model.emulator_model import EmulatorModel
from emulators.model.error_model import Intervals
from emulators.model.input_map import InputMap
from emulators.model.inputs import Inputs, Variable
from emulators.model.memory import Memory
from emulators.model.outputs import Outputs, Sector
from emulators.model.ranges import FeatureKind, TargetRange, TrainingRange
from emulators.model.stack import ModelStack

logger = logging.getLogger(__name__)

FORMAT_VERSION = 2
Tensors = dict[str, np.ndarray]
# For each array's key in the file, its field of `ModelStack`.
_STACK_FIELDS = {key: key for key in ("center", "scale", "targets", "mean", "weight")}
_STACK_FIELDS["spread"] = "std"
_VERSION_2_INPUT_KEYS = frozenset({"is_static", "categories"})
_VERSION_2_TARGET_KEYS = frozenset({"transform", "zero_at", "increasing_in", "sum_of"})


def save_model(model: EmulatorModel, path: str | Path) -> None:
    """Write `model` atomically to the `.emu` file `path`."""
    stack_entries, tensors = serialize_stacks(model.stacks)
    training_range = model.training_range
    tensors |= {"range/lower": training_range.lower, "range/upper": training_range.upper}
    tensors |= {
        f"feature_ranges/{i}": pair for i, pair in enumerate(training_range.feature_bounds.values())
    }
    if intervals := model.outputs.intervals:
        tensors |= {f"intervals/{name}": array for name, array in intervals.to_arrays().items()}
    card_entries, card_tensors = encode_card(model.card)
    tensors |= card_tensors
    coordinates = model.outputs.target_coordinates
    numeric_coordinates = {
        n: array for n, array in coordinates.items() if array.dtype.kind in "fiu"
    }
    tensors |= {f"coordinates/{name}": array for name, array in numeric_coordinates.items()}
    manifest = {
        "inputs": [
            _omit_defaults(asdict(v), _VERSION_2_INPUT_KEYS) for v in model.inputs.variables
        ],
        "targets": model.outputs.targets,
        "sectors": {
            name: _omit_defaults(asdict(sector), _VERSION_2_TARGET_KEYS)
            for name, sector in model.outputs.sectors.items()
        },
        "first_year": model.first_year,
        "latest_start_year": model.latest_start_year,
        "time_step": model.time_step,
        "years": training_range.years,
        "target_years": list(training_range.target_years.items()),
        "feature_ranges": [
            {"memory": memory and asdict(memory), "history": history}
            for memory, history in training_range.feature_bounds
        ],
        "target_ranges": [
            entry._asdict() | {"memory": entry.memory and asdict(entry.memory)}
            for entry in training_range.target_ranges
        ],
        "members": stack_entries,
        "has_time_axis": model.has_time_axis,
        "target_coordinates": {
            name: None if name in numeric_coordinates else array.tolist()
            for name, array in coordinates.items()
        },
        "history": model.history_labels,
        **card_entries,
    }
    write_archive(path, manifest, tensors)
    logger.info("Wrote the emulator %s", path)


def _omit_defaults(entry: Mapping[str, Any], optional_keys: frozenset[str]) -> dict[str, Any]:
    """Return `entry` without its empty `optional_keys`, so that version 1 can store it."""
    return {key: value for key, value in entry.items() if value or key not in optional_keys}


def load_model(path: str | Path) -> EmulatorModel:
    """Read a `.emu` file. Raises EmulithError if it is damaged or of a newer format version."""
    manifest, tensors = read_archive(path)
    try:
        inputs = Inputs(
            tuple(Variable(**_convert_lists_to_tuples(entry)) for entry in manifest["inputs"])
        )
        intervals = _select_by_prefix("intervals/", tensors)
        outputs = Outputs(
            tuple(Target(*target) for target in manifest["targets"]),
            {
                name: Sector(**_convert_lists_to_tuples(entry))
                for name, entry in manifest["sectors"].items()
            },
            Intervals.from_arrays(intervals) if intervals else None,
            {
                name: tensors[f"coordinates/{name}"] if texts is None else np.array(texts, object)
                for name, texts in manifest.get("target_coordinates", {}).items()
            },
        )
        return EmulatorModel(
            inputs,
            deserialize_stacks(manifest["members"], tensors),
            outputs,
            _deserialize_range(inputs, manifest, tensors),
            manifest["first_year"],
            manifest["time_step"],
            decode_card(manifest, tensors),
            manifest.get("has_time_axis", True),
            manifest.get("history"),
            manifest.get("latest_start_year"),
        )
    except (KeyError, TypeError) as error:
        raise EmulithError(
            f"{path} is not an emulator that this version of Emulith supports ({error!r})."
        ) from error


def _deserialize_range(
    inputs: Inputs, manifest: Mapping[str, Any], tensors: Tensors
) -> TrainingRange:
    years = manifest.get("years") or manifest["card"].get("years")
    kinds = [
        FeatureKind(entry["memory"] and Memory(**entry["memory"]), entry["history"])
        for entry in manifest.get("feature_ranges", ())
    ]
    return TrainingRange(
        inputs,
        tensors["range/lower"],
        tensors["range/upper"],
        tuple(years) if years else None,
        {Target(*target): tuple(span) for target, span in manifest.get("target_years", ())},
        {kind: tensors[f"feature_ranges/{index}"] for index, kind in enumerate(kinds)},
        tuple(
            TargetRange(
                tuple(Target(*target) for target in entry["targets"]),
                entry["column"],
                entry["memory"] and Memory(**entry["memory"]),
                entry["lower"],
                entry["upper"],
            )
            for entry in manifest.get("target_ranges", ())
        ),
    )


def serialize_stacks(stacks: Sequence[ModelStack]) -> tuple[list[dict[str, Any]], Tensors]:
    """Return the manifest's `members` entries for `stacks`, and their arrays by key."""
    names = {form: name for name, form in FORMS.items()}
    entries = []
    tensors: Tensors = {}
    for index, stack in enumerate(stacks):
        entry = {
            "form": names[type(stack.form)],
            "structure": asdict(stack.form),
            "memory": [asdict(memory) for memory in stack.input_map.memory],
            "remembered": stack.input_map.memory_input_count,
            "transform": stack.transform,
            "zero_at": stack.zero_at,
        }
        entries.append(_omit_defaults(entry, _VERSION_2_TARGET_KEYS))
        arrays = {key: getattr(stack, name) for key, name in _STACK_FIELDS.items()}
        arrays["columns"] = stack.input_map.columns
        arrays |= {f"parameters/{name}": array for name, array in stack.parameters.items()}
        tensors |= {f"members/{index}/{name}": array for name, array in arrays.items()}
    return entries, tensors


def deserialize_stacks(
    entries: Sequence[Mapping[str, Any]], tensors: Tensors
) -> tuple[ModelStack, ...]:
    """Rebuild the stacks from the result of `serialize_stacks`."""
    arrays_by_stack: dict[str, Tensors] = {}
    for key, array in _select_by_prefix("members/", tensors).items():
        stack_key, _, name = key.partition("/")
        arrays_by_stack.setdefault(stack_key, {})[name] = array
    stacks = []
    for index, entry in enumerate(entries):
        arrays = arrays_by_stack[str(index)]
        memory = tuple(Memory(**memory) for memory in entry["memory"])
        stacks.append(
            ModelStack(
                FORMS[entry["form"]](**_convert_lists_to_tuples(entry["structure"])),
                _select_by_prefix("parameters/", arrays),
                InputMap(arrays["columns"], memory, entry["remembered"]),
                **{name: arrays[key] for key, name in _STACK_FIELDS.items()},
                transform=entry.get("transform"),
                zero_at=tuple(map(tuple, entry.get("zero_at", ()))),
            )
        )
    return tuple(stacks)


def write_archive(path: str | Path, manifest: Mapping[str, Any], tensors: Tensors) -> None:
    """Write a manifest and arrays atomically, with the format version and their checksum."""
    version = _choose_format_version(manifest, tensors)
    text = json.dumps({"format_version": version, **manifest}, allow_nan=False)
    tensors = {name: _downcast_array(array) for name, array in tensors.items()}
    metadata = {"manifest": text, "checksum": _compute_checksum(text, tensors)}
    with write_atomically(path) as temporary:
        temporary.write_bytes(safetensors.numpy.save(tensors, metadata))


def _choose_format_version(manifest: Mapping[str, Any], tensors: Tensors) -> int:
    """Return the oldest version whose reader computes the same values and intervals."""
    members, sectors = manifest.get("members", ()), manifest.get("sectors", {}).values()
    kinds = {memory["kind"] for entry in members for memory in entry["memory"]}
    # Version 1's reader treats an unknown kind of memory as a lag, and ignores unknown entries.
    needs_version_2 = (
        "filter" in kinds
        or "intervals/quantiles" in tensors
        or any(entry["form"] in ("gp", "saturated_mlp") for entry in members)
        or any(entry.keys() & _VERSION_2_TARGET_KEYS for entry in (*members, *sectors))
        or any(entry.keys() & _VERSION_2_INPUT_KEYS for entry in manifest.get("inputs", ()))
        or not manifest.get("has_time_axis", True)
        or bool(manifest.get("target_coordinates"))
        or manifest.get("history") is not None
    )
    return 2 if needs_version_2 else 1


def read_archive(path: str | Path) -> tuple[dict[str, Any], Tensors]:
    """Read and verify a file of `write_archive`. Floating-point arrays are returned as float64."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata, names = file.metadata() or {}, file.keys()
            manifest = json.loads(metadata["manifest"])
            tensors = {name: file.get_tensor(name) for name in names}
        is_newer = manifest["format_version"] > FORMAT_VERSION
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise EmulithError(f"{path} is truncated, damaged or no emulator file: {error}") from error
    if is_newer:
        raise EmulithError(
            f"{path} has the newer format version {manifest['format_version']}, and this Emulith "
            f"reads up to version {FORMAT_VERSION}. Upgrade Emulith."
        )
    if metadata.get("checksum") != _compute_checksum(metadata["manifest"], tensors):
        raise EmulithError(f"{path} was altered or damaged: its checksum does not match.")
    return manifest, {
        name: array.astype(np.float64) if array.dtype == np.float32 else array
        for name, array in tensors.items()
    }


def _downcast_array(array: np.ndarray) -> np.ndarray:
    """Return `array` as float32 if that is lossless, as it is for a network's parameters."""
    if array.dtype == np.float64:
        with np.errstate(over="ignore"):
            if np.array_equal(single := array.astype(np.float32), array):
                array = single
    return np.ascontiguousarray(array)


def _compute_checksum(manifest: str, tensors: Tensors) -> str:
    digest = hashlib.sha256(manifest.encode())
    for name, array in sorted(tensors.items()):
        digest.update(f"{name} {array.dtype.name} {list(array.shape)}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()


def _select_by_prefix(prefix: str, tensors: Tensors) -> Tensors:
    return {key.removeprefix(prefix): tensors[key] for key in tensors if key.startswith(prefix)}


def _convert_lists_to_tuples(entry: Mapping[str, Any]) -> dict[str, Any]:
    def convert_value(value: Any) -> Any:
        return tuple(map(convert_value, value)) if isinstance(value, list) else value

    return {key: convert_value(value) for key, value in entry.items()}
