"""Fitting ANFIS: one Sugeno fuzzy system for each target, by hybrid learning."""

from collections.abc import Sequence
from typing import ClassVar, Literal, Self

import numpy as np
import pydantic

from emulators.data.errors import EmulithError
from emulators.forms import anfis
from emulators.model.stack import ModelStack
from training.forms.anfis.consequents import Consequents
from training.forms.anfis.learning import HybridLearner, Parameters
from training.forms.anfis.projection import fit_projection
from training.forms.anfis.rules import Rules, build_cluster_rules, build_grid_rules
from training.forms.anfis.samples import SampleStack
from training.forms.trainer import Demand, FitContext, Trainer
from training.forms.training_set import TrainingSet

MAX_RULES = 256
MAX_CONSEQUENTS = 2_000
CLUSTERING_ROW_COUNT = 300
# Systems train in stacks whose design matrices have about this many values, to fit the cache.
STACK_VALUE_COUNT = 2**19


class AnfisTrainer(Trainer):
    """Trains one Sugeno system for each target.

    Attributes:
        partition: How the rules are initialised: by fuzzy c-means, or on a grid.
        rules: The number of clusters, for `cmeans`.
        sets: The number of fuzzy sets for each input, for `grid`.
        membership: The shape of the fuzzy sets.
        epochs: The number of epochs of hybrid learning.
        step: The initial step length of the gradient descent.
        ridge: The penalty on the differences between the rules' consequents.
        checking_share: The fraction of the scenarios that is held out to select the epoch.
        sample: The maximum number of rows for the fuzzy sets. The final consequents use all rows.
        directions: The maximum number of inputs. More are projected onto this many directions.
    """

    supports_weights: ClassVar[bool] = True
    partition: Literal["cmeans", "grid"] = "cmeans"
    rules: int = pydantic.Field(4, ge=1)
    sets: int = pydantic.Field(2, ge=2)
    membership: anfis.Membership = "gaussian"
    epochs: int = pydantic.Field(20, ge=1)
    step: float = pydantic.Field(0.2, gt=0)
    ridge: float = pydantic.Field(1e-3, ge=0)
    checking_share: float = pydantic.Field(0.2, gt=0, lt=1)
    sample: int = pydantic.Field(1_500, ge=10)
    directions: int = pydantic.Field(12, ge=1)

    @pydantic.model_validator(mode="after")
    def _check_partition_settings(self) -> Self:
        unused_name, expected_name = (
            ("rules", "sets") if self.partition == "grid" else ("sets", "rules")
        )
        if getattr(self, unused_name) != type(self).model_fields[unused_name].default:
            raise ValueError(
                f"`partition: {self.partition}` takes `{expected_name}`, not `{unused_name}`"
            )
        return self

    def _count_rules_and_terms(self, input_count: int) -> tuple[int, int]:
        """Return the number of rules, and of their consequents' coefficients and intercepts."""
        direction_count = min(input_count, self.directions)
        rule_count = self.sets**direction_count if self.partition == "grid" else self.rules
        return rule_count, rule_count * (direction_count + 1)

    def demand(self, row_count: int, input_count: int, target_count: int) -> Demand:
        rule_count, term_count = self._count_rules_and_terms(input_count)
        if rule_count > MAX_RULES or term_count > MAX_CONSEQUENTS:
            raise EmulithError(
                f"{input_count} inputs give {rule_count:,} fuzzy rules with {term_count:,} "
                f"consequents, and the limits are {MAX_RULES} and {MAX_CONSEQUENTS:,}. Use fewer "
                "inputs or `directions`, or `partition: cmeans` with fewer `rules`."
            )
        membership_flops = 60 if self.membership == "gaussian" else 600
        total_row_count = self.epochs * min(row_count, self.sample) + row_count
        row_flops = term_count * (term_count + membership_flops)
        target_seconds = 2e-3 + (total_row_count * row_flops + self.epochs * term_count**3) / 3e10
        seconds = 1e-3 + target_count * target_seconds
        if input_count > self.directions:
            seconds += row_count * input_count * (2 * input_count + 40 * target_count) / 2e10
        value_count = row_count * (3 * input_count + 3 * target_count + 4 * term_count)
        value_count += 8 * STACK_VALUE_COUNT + 4 * term_count**2 + 4 * input_count**2
        return Demand(seconds, 8 * value_count)

    def fit(
        self, training_sets: Sequence[TrainingSet], context: FitContext
    ) -> list[list[ModelStack]]:
        return [[self._fit_stack(training_set, context)] for training_set in training_sets]

    def _fit_stack(self, training_set: TrainingSet, context: FitContext) -> ModelStack:
        inputs, outputs, row_weights = training_set.get_observed_rows()
        scenario_mask = training_set.draw_validation_mask(self.checking_share, context.seed)
        checking_mask = scenario_mask[np.nonzero(training_set.row_mask)[1]]
        training_indices, checking_indices = self._sample_rows(checking_mask, context.seed)
        projection = training_set.projector
        if inputs.shape[1] > self.directions:
            directions = fit_projection(training_set, scenario_mask, self.directions)
            projection = directions if projection is None else projection @ directions
        elif projection is not None:
            projection = np.broadcast_to(projection, (outputs.shape[1], *projection.shape))

        form = anfis.Anfis(self.membership)
        learner = HybridLearner(form, Consequents(self.ridge), self.epochs, self.step)
        term_count = self._count_rules_and_terms(inputs.shape[1])[1]
        block_size = max(1, STACK_VALUE_COUNT // (len(training_indices) * term_count))
        columns = np.ascontiguousarray(inputs.T)[None]
        blocks: list[Parameters] = []
        for start in range(0, outputs.shape[1], block_size):
            targets = slice(start, start + block_size)
            block_inputs = columns if projection is None else projection[targets].mT @ columns
            samples = SampleStack(
                block_inputs, np.ascontiguousarray(outputs[:, targets].T), row_weights
            )
            training_samples = samples.take(training_indices)
            rules = self._initialize_rules(training_samples, context.seed)
            learned_parameters = learner.learn(
                rules, training_samples, samples.take(checking_indices), context.raise_if_cancelled
            )
            blocks.append(learner.refit(learned_parameters, samples))
        parameters = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
        if projection is not None:
            parameters["projection"] = projection
        return training_set.member(form, parameters)

    def _sample_rows(self, checking_mask: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Draw shuffled training and checking row indices. They are equal if the mask is empty."""
        order = np.random.default_rng(seed).permutation(len(checking_mask))
        training_indices = order[~checking_mask[order]][: self.sample]
        checking_indices = order[checking_mask[order]][: self.sample // 2]
        return training_indices, checking_indices if checking_mask.any() else training_indices

    def _initialize_rules(self, shuffled_samples: SampleStack, seed: int) -> Rules:
        if self.partition == "grid":
            return build_grid_rules(shuffled_samples, self.sets, self.membership)
        subsample = shuffled_samples.take(
            np.arange(min(len(shuffled_samples), max(CLUSTERING_ROW_COUNT, 20 * self.rules)))
        )
        return build_cluster_rules(subsample, self.rules, self.membership, seed)
