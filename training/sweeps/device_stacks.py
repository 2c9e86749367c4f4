"""The sizes of the stacks that a GPU trains, and prediction on it."""

from collections.abc import Sequence
from typing import TypeGuard

from emulators.forms.lstm import Lstm
from emulators.forms.mlp import Mlp
from emulators.model.forward import FittedModel
from emulators.model.stack import ModelStack
from training.config.sweep import SweepConfig
from training.forms.devices import query_device_memory
from training.forms.neural.trainer import NetworkTrainer
from training.forms.trainer import Trainer

# The fraction of a GPU's memory that concurrent tasks may demand. The rest is for validation,
# prediction and the blocks that PyTorch caches.
DEVICE_MEMORY_FRACTION = 0.5


def is_stacked_on_device(trainer: Trainer, device: str) -> bool:
    """Check whether all of a trainer's work is on a GPU, so that only memory limits its tasks."""
    return device != "cpu" and isinstance(trainer, NetworkTrainer)


def compute_memory_budget(config: SweepConfig, device: str) -> float:
    """Return the limit on the summed memory demand of concurrent tasks, in bytes.

    Args:
        config: Provides `memory_gb`.
        device: `cpu`, `cuda` or `cuda:N`.

    Returns:
        `memory_gb` on the CPU, or for a GPU that is not on this machine. Otherwise a fraction of
        the GPU's memory, or `memory_gb` if the configuration sets it lower.
    """
    budget_bytes, device_bytes = config.memory_gb * 1e9, query_device_memory(device)
    if device_bytes is None:
        return budget_bytes
    max_bytes = DEVICE_MEMORY_FRACTION * device_bytes
    return min(budget_bytes, max_bytes) if "memory_gb" in config.model_fields_set else max_bytes


def move_networks(models: Sequence[FittedModel], device: str) -> Sequence[FittedModel]:
    """Return `models`, with each network replaced by one that predicts on `device`."""
    if device == "cpu" or not any(map(_is_network, models)):
        return models
    from training.forms.neural.torch_prediction import DeviceStack

    return [DeviceStack(model, device) if _is_network(model) else model for model in models]


def _is_network(model: FittedModel) -> TypeGuard[ModelStack]:
    # `zero_at` uses NumPy constants, as a subclass's `step` may. A CUDA tensor accepts none.
    return isinstance(model, ModelStack) and type(model.form) in (Mlp, Lstm) and not model.zero_at
