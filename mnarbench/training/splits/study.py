"""The split of a simulated study: train on a mask, and test on all cells."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec
import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench._utils.files import register_input
from mnarbench._utils.resources import check_memory
from mnarbench.benchmark.trials.scenario import Scenario
from mnarbench.errors import InputError, Parameter
from mnarbench.estimation.batch import SampleBatch
from mnarbench.estimation.imputation.base import NO_EDGES
from mnarbench.estimation.model_specs import ModelChoice, load_model
from mnarbench.io.ids import create_sequential_ids
from mnarbench.learners.data import Observations
from mnarbench.learners.propensity_lookup import PropensityLookup
from mnarbench.metrics.pointwise import MSE
from mnarbench.simulation.cache import WorldCache
from mnarbench.simulation.masks import MaskSampler
from mnarbench.simulation.matrix_store import MatrixStore
from mnarbench.simulation.predictions import MappedPredictions
from mnarbench.simulation.ratings import Matrices, ShareRatings
from mnarbench.study.completed import complete_logs
from mnarbench.study.loading import load_study
from mnarbench.study.schema import Study
from mnarbench.training.options import TrainingOptions
from mnarbench.training.records import SplitKind
from mnarbench.training.splits.base import RepeatSets, Split, TestSet, name_propensity_in_errors

DEFAULT_STUDY = "learning"
# Masks are keyed by the scenario's name, and no scenario of a user can have this one. The training
# masks are thus independent of every scenario's, and a trained model can become a scenario.
_TRAINING_SCENARIO = "\ntraining"
_MIN_BYTES_PER_CELL = 40


@dataclass(kw_only=True, eq=False)
class StudySplit(Split):
    """Repeat n trains on the cells of mask n. Every repeat tests on all cells.

    Attributes:
        scenario: Has the study's propensity model.
        own_scenarios: For each model that a row names, the same world with that model.
        has_custom_learner: Whether the training sets get the random sample and the propensities of
            all cells.
    """

    kind: SplitKind = "study"
    sampler: MaskSampler
    scenario: Scenario
    own_scenarios: Mapping[str, Scenario]
    has_custom_learner: bool
    test_set: TestSet
    # The first repeat is drawn both to validate the options and to train.
    _first_sets: RepeatSets | None = field(default=None, init=False)

    def _draw_ratings(self, repeat: int) -> RepeatSets:
        if repeat > 0:
            return self._build_sets(repeat)
        if self._first_sets is None:
            self._first_sets = self._build_sets(repeat)
        return self._first_sets

    def _build_sets(self, repeat: int) -> RepeatSets:
        training_set, batch = self._draw_mask(self.scenario, repeat)
        if self.has_custom_learner:
            sample = batch.random_sample
            training_set = replace(
                training_set,
                propensity_matrix=_create_propensity_matrix(batch),
                random_sample=None if sample is None else sample.get_cells(),
            )
        sets_by_scenario = {self.scenario: training_set}
        own_propensities: dict[str, Array] = {}
        for spec, scenario in self.own_scenarios.items():
            if scenario not in sets_by_scenario:
                with name_propensity_in_errors(spec):
                    sets_by_scenario[scenario], _ = self._draw_mask(scenario, repeat)
            propensity = sets_by_scenario[scenario].propensity
            assert propensity is not None
            own_propensities[spec] = propensity
        return RepeatSets(training_set, self.test_set, own_propensities)

    def _draw_mask(self, scenario: Scenario, repeat: int) -> tuple[Observations, SampleBatch]:
        """The cells of mask `repeat`, with the propensities of the model of `scenario`."""
        (mask,) = self.sampler.draw_cell_trials(
            range(repeat, repeat + 1),
            scenario.metric_input.by_position,
            scenario.has_propensity_noise,
        )
        if mask.get_cells is None or not len(mask.get_cells().user):
            raise InputError(f"mask {repeat} is empty, so there is nothing to learn from")
        batch = scenario.build_batch(mask.get_chunks(scenario.metric, NO_EDGES), mask)
        propensity = batch.compute_propensities()
        shape = (len(self.users), len(self.items))
        return Observations.from_unsorted(shape, *mask.get_cells(), propensity), batch


def _create_propensity_matrix(batch: SampleBatch) -> PropensityLookup | None:
    """The propensities of all cells, or None if they are unknown or would reveal test ratings."""
    weights = batch.weights
    all_cells = batch.all_cells
    if weights is None or all_cells.weights_leak_ratings:
        return None
    if weights.weight_matrix is not None:
        return PropensityLookup.from_weights(weights.weight_matrix)
    if weights.observed_only or all_cells.get_rows is None:
        return None
    with np.errstate(divide="ignore", invalid="ignore"):  # A true propensity can be 0.
        propensities = 1 / weights.compute_weights(all_cells.get_rows())
    return PropensityLookup(propensities.reshape(all_cells.shape))


def build_study_split(
    options: TrainingOptions, own_specs: Iterable[str], has_custom_learner: bool
) -> StudySplit:
    """The split of a study, whose files are registered as inputs.

    Args:
        options: Selects the study.
        own_specs: The rows' own propensity models, as an estimator would name them.
        has_custom_learner: As for `StudySplit`.
    """
    resolved_study = load_study(options.study or DEFAULT_STUDY, options.overrides, options.seed)
    _require_learnable_ratings(resolved_study.study)
    study = _drop_unused_scenarios(resolved_study.study)
    matrices = replace(resolved_study, study=study).matrices
    for path in map(Path, resolved_study.input_paths):
        if path.exists():
            register_input(path)

    shape = study.get_shape(matrices)
    cell_count = shape[0] * shape[1]
    check_memory(_MIN_BYTES_PER_CELL * cell_count, f"{cell_count:,} cells")
    study = _add_training_scenario(study, shape, matrices)
    world_spec = study.get_world_spec(_TRAINING_SCENARIO, matrices)
    world_spec.check_settings(matrices)
    pipeline = study.build_pipeline(resolved_study.registry)
    worlds = WorldCache(complete_logs(matrices, MatrixStore()))
    sampler, shared_cache = worlds.get_sampler(world_spec)
    scenario = Scenario(sampler, study, MSE, pipeline, shared_cache)

    scenario_by_choice: dict[ModelChoice, Scenario] = {}
    own_scenarios = {}
    for spec in own_specs:
        with name_propensity_in_errors(spec):
            choice = load_model("propensity", spec, "propensity", resolved_study.registry)
            if choice not in scenario_by_choice:
                model = choice.replace_default(study.propensity)
                own_study = msgspec.structs.replace(study, propensity=model)
                own_study.get_world_spec(_TRAINING_SCENARIO, matrices)  # Checks the sample size.
                own_pipeline = pipeline._replace(
                    propensity=model, propensity_function=choice.function, floor=model.floor
                )
                scenario_by_choice[choice] = Scenario(
                    sampler, own_study, MSE, own_pipeline, shared_cache
                )
        own_scenarios[spec] = scenario_by_choice[choice]

    world = sampler.world
    user, item = np.indices(shape, np.int32).reshape(2, -1)
    rating = world.to_matrix(world.rating, by_stratum=True).ravel()
    return StudySplit(
        description=f"all {world.size:,} cells of {study.name}",
        users=create_sequential_ids(0, shape[0]),
        items=create_sequential_ids(0, shape[1]),
        first_seed=study.seed,
        threshold=options.threshold,
        sampler=sampler,
        scenario=scenario,
        own_scenarios=own_scenarios,
        has_custom_learner=has_custom_learner,
        test_set=TestSet(user, item, rating),
    )


def _require_learnable_ratings(study: Study) -> None:
    if study.observation.positives_only:
        raise InputError("the learners need negatives too, and observation.positives_only is set")
    if isinstance(study.ratings, ShareRatings):
        low_rank_override = Parameter("overrides", "low-rank", key="ratings.kind")
        raise InputError(
            t"the ratings of {study.name} are assigned to cells at random, so there is nothing to "
            t"learn. Add {low_rank_override}, or use {Parameter('study', DEFAULT_STUDY)}."
        )


def _drop_unused_scenarios(study: Study) -> Study:
    """`study` with only the scenario, if any, whose predictions decide which cells are observed."""
    shown_by = study.observation.shown_by
    names = study.select_scenarios([shown_by]) if shown_by else []
    scenarios = {name: study.scenarios[name] for name in names}
    return msgspec.structs.replace(study, scenarios=scenarios, shared_masks=False)


def _add_training_scenario(study: Study, shape: tuple[int, int], matrices: Matrices) -> Study:
    """`study` with a scenario that predicts each rating exactly, and only supplies masks."""
    ratings = study.ratings.to_share_model().draw_ratings(shape, study.seed, matrices)
    exact_predictions = MappedPredictions(to=tuple(ratings.values.tolist()))
    scenarios = study.scenarios | {_TRAINING_SCENARIO: exact_predictions}
    return msgspec.structs.replace(study, scenarios=scenarios)
