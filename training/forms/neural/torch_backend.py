"""The PyTorch back end of the training loop."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import torch
from torch.optim.adam import adam

from emulators.forms.form import Form
from training.forms.devices import lock_device
from training.forms.neural.backend import ModelGroup, OptimizerSettings, TrainingBackend
from training.forms.neural.batches import Batches
from training.forms.neural.torch_data import BatchTensors, DeviceData, stack_batches, to_tensor
from training.forms.neural.torch_forward import count_block_rows, run_network
from training.forms.neural.torch_graphs import GraphRunner

# Removing inactive models from the tensors invalidates the CUDA graphs, so on a GPU they continue
# to train, unobserved, until at most this fraction of the models is active.
MAX_COMPACTED_FRACTION = 0.5


class TorchBackend(TrainingBackend):
    """Trains all active models at once, with batched matrix products and autograd.

    An epoch copies only its row indices, weights and learning rates to the device. On a GPU, each
    step and the validation are replayed from CUDA graphs.

    Args:
        form: The networks' forward pass.
        settings: The optimiser's settings.
        device: The PyTorch device that holds the data and the parameters.
        groups: The models and their data.
    """

    # The models that the leaves hold, as indices into the groups' models, and which of those
    # are active, as indices into the leaves.
    _model_indices: torch.Tensor
    _active_indices: np.ndarray

    def __init__(
        self, form: Form, settings: OptimizerSettings, device: str, groups: Sequence[ModelGroup]
    ) -> None:
        self._form, self._settings, self._device = form, settings, device
        self._group_count = len(groups)
        initial_parameters = {
            name: np.concatenate([g.initial_parameters[name] for g in groups], dtype=np.float32)
            for name in groups[0].initial_parameters
        }
        model_count = sum(group.model_count for group in groups)
        with lock_device(device):
            self._data = DeviceData(groups, device)
            # The parameters are stored transposed, the layout that `TorchOperations` reads.
            self._leaves = {
                name: to_tensor(array, device).mT.contiguous().requires_grad_()
                for name, array in initial_parameters.items()
            }
            self._lower_bounds = {
                name: to_tensor(array.mT, device)
                for name, array in _concatenate_lower_bounds(groups).items()
            }
            self._first_moments = [torch.zeros_like(leaf) for leaf in self._leaves.values()]
            self._second_moments = [torch.zeros_like(leaf) for leaf in self._leaves.values()]
            self._step_counts = [torch.zeros((), device=device) for _ in self._leaves]
            self._batch_index = torch.zeros(1, dtype=torch.int64, device=device)
            # The row indices, weights and learning rates, with the batch as the first axis.
            self._epoch_tensors: list[torch.Tensor] = []
            self._set_models(torch.arange(model_count, device=device))

    def train_epoch(self, batches: Mapping[int, Batches], learning_rates: np.ndarray) -> None:
        sources = *stack_batches(batches, self._group_count), to_tensor(learning_rates, "cpu")
        take_step = partial(self._take_step, next(iter(batches.values())).sequence_count)
        with lock_device(self._device):
            if not self._epoch_tensors:
                self._epoch_tensors = [torch.empty_like(s, device=self._device) for s in sources]
            for tensor, source in zip(self._epoch_tensors, sources, strict=True):
                tensor.copy_(source)
            self._batch_index.zero_()
            self._training_errors.zero_()
            for _ in learning_rates:
                self._step_runner.run(take_step)

    def compute_validation_errors(self) -> np.ndarray:
        with lock_device(self._device):
            self._validation_runner.run(self._update_validation_errors)
            return self._validation_errors.cpu().numpy()[self._active_indices]

    def get_training_errors(self) -> np.ndarray:
        """Return each model's mean batch loss in the last epoch, before any `retain_models`."""
        with lock_device(self._device):
            sums = self._training_errors.cpu().numpy()[self._active_indices]
        return sums / len(self._epoch_tensors[0])

    def copy_parameters(self, model_mask: np.ndarray) -> dict[str, np.ndarray]:
        with lock_device(self._device):
            indices = torch.as_tensor(self._active_indices[model_mask], device=self._device)
            # A non-blocking copy uses pinned memory, and is complete when the lock is released.
            copies = {
                name: leaf.detach()[indices].mT.contiguous().to("cpu", non_blocking=True)
                for name, leaf in self._leaves.items()
            }
        return {name: tensor.numpy() for name, tensor in copies.items()}

    def retain_models(self, active_mask: np.ndarray) -> None:
        self._active_indices = self._active_indices[active_mask]
        active_fraction = len(self._active_indices) / len(self._model_indices)
        if self._device != "cpu" and active_fraction > MAX_COMPACTED_FRACTION:
            return
        with lock_device(self._device):
            indices = torch.as_tensor(self._active_indices, device=self._device)
            self._leaves = {
                name: leaf.detach()[indices].requires_grad_() for name, leaf in self._leaves.items()
            }
            self._lower_bounds = {name: b[indices] for name, b in self._lower_bounds.items()}
            self._first_moments = [moment[indices] for moment in self._first_moments]
            self._second_moments = [moment[indices] for moment in self._second_moments]
            self._set_models(self._model_indices[indices])

    def _set_models(self, model_indices: torch.Tensor) -> None:
        """Record which of the groups' models the leaves hold, and mark all of those as active."""
        self._model_indices, self._active_indices = model_indices, np.arange(len(model_indices))
        self._validation_errors = torch.empty(len(model_indices), device=self._device)
        self._training_errors = torch.zeros(len(model_indices), device=self._device)
        self._step_runner = GraphRunner(self._device)
        self._validation_runner = GraphRunner(self._device)

    def _take_step(self, sequence_count: int) -> None:
        """Take one optimiser step on the batch at `_batch_index`, and increment that index."""
        rows, weights, learning_rate = (
            tensor.index_select(0, self._batch_index)[0] for tensor in self._epoch_tensors
        )
        batch = self._data.gather_batch(rows, weights, self._model_indices)
        self._apply_gradients(self._compute_gradients(batch, sequence_count), learning_rate)
        self._batch_index += 1

    @torch.no_grad()
    def _update_validation_errors(self) -> None:
        data = self._data
        rows, weights = data.validation_rows, data.validation_weights
        block_size = max(1, count_block_rows(self._leaves, self._device) // rows.shape[1])
        for start in range(0, len(self._model_indices), block_size):
            block = slice(start, start + block_size)
            batch = data.gather_batch(rows, weights, self._model_indices[block])
            parameters = {name: leaf[block].mT for name, leaf in self._leaves.items()}
            predictions = run_network(
                self._form, parameters, batch.inputs, data.validation_sequence_count
            )
            residuals = predictions - batch.outputs
            self._validation_errors[block] = (residuals.square() * batch.weights).sum(1).mean(1)

    def _compute_gradients(self, batch: BatchTensors, sequence_count: int) -> list[torch.Tensor]:
        """Return the gradient of the loss and the input penalty with respect to each leaf."""
        parameters = {name: leaf.mT for name, leaf in self._leaves.items()}
        predictions = run_network(self._form, parameters, batch.inputs, sequence_count)
        residuals = predictions.detach() - batch.outputs
        output_gradient = residuals * batch.weights
        self._training_errors += (residuals * output_gradient).sum(1).mean(1)
        # Passing `output_gradient` as `grad_outputs` would import SymPy, which takes a second.
        surrogate_loss = (predictions * output_gradient).sum()
        leaf_gradients = torch.autograd.grad(surrogate_loss, list(self._leaves.values()))
        gradients = {
            name: gradient.contiguous()
            for name, gradient in zip(self._leaves, leaf_gradients, strict=True)
        }
        if self._settings.sparsity:
            input_weights = self._leaves["weights_0"].detach()
            errors = (residuals * output_gradient).sum((1, 2), keepdim=True).sqrt()
            squares = (input_weights * input_weights).sum(1, keepdim=True)
            norms = squares.add_(self._settings.epsilon).sqrt_()
            gradients["weights_0"].addcmul_(input_weights, self._settings.sparsity * errors / norms)
        return list(gradients.values())

    @torch.no_grad()
    def _apply_gradients(self, gradients: list[torch.Tensor], learning_rate: torch.Tensor) -> None:
        adam(
            list(self._leaves.values()),
            gradients,
            self._first_moments,
            self._second_moments,
            [],
            self._step_counts,
            fused=True,
            capturable=learning_rate.is_cuda,
            amsgrad=False,
            beta1=self._settings.beta1,
            beta2=self._settings.beta2,
            lr=learning_rate,
            weight_decay=self._settings.weight_decay,
            decoupled_weight_decay=True,
            eps=self._settings.epsilon,
            maximize=False,
        )
        for name, bounds in self._lower_bounds.items():
            self._leaves[name].clamp_(min=bounds)


def _concatenate_lower_bounds(groups: Sequence[ModelGroup]) -> dict[str, np.ndarray]:
    """Return each model's bounds, of the parameters that have any in some group."""
    return {
        name: np.concatenate(
            [
                np.broadcast_to(
                    (group.lower_bounds or {}).get(name, -np.inf),
                    group.initial_parameters[name].shape,
                )
                for group in groups
            ]
        )
        for name in {name for group in groups for name in group.lower_bounds or ()}
    }
