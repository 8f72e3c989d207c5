"""The settings of a study as an immutable record, and their validation."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta, field, structs

from mnarbench._utils.config import (
    Config,
    PositiveInt,
    Real,
    TaggedConfig,
    get_config_keys,
    index_by_kind,
    parse_config,
    parse_tagged_config,
    require_table,
    to_json_compatible,
)
from mnarbench.errors import InputError, resolve_name
from mnarbench.estimation.estimator_specs import check_stage_is_used, check_stage_spelling
from mnarbench.estimation.estimators.base import Estimator
from mnarbench.estimation.estimators.catalogue import DEFAULT_ESTIMATORS, ESTIMATORS
from mnarbench.estimation.imputation.base import ImputationModel
from mnarbench.estimation.imputation.steck import Steck
from mnarbench.estimation.kinds import IMPUTATIONS, PROPENSITY_MODELS
from mnarbench.estimation.model_specs import split_model_specs, validate_model_spec
from mnarbench.estimation.pipeline import Pipeline
from mnarbench.estimation.propensity.base import PropensityModel
from mnarbench.estimation.propensity.models import ExactPropensity
from mnarbench.estimation.propensity.naive_bayes import NaiveBayesPropensity
from mnarbench.io.options import ReadOptions
from mnarbench.metrics.registry import get_metric
from mnarbench.plugins.plugin import Plugin
from mnarbench.plugins.registry import PluginRegistry
from mnarbench.simulation.observation import (
    OBSERVATION_MODELS,
    ObservationModel,
    PopularityObservation,
    PropensityMatrix,
)
from mnarbench.simulation.predictions import (
    MappedPredictions,
    NormalPredictions,
    PredictionMatrix,
    PredictionModel,
    SwapPredictions,
)
from mnarbench.simulation.ratings import (
    RATING_MODELS,
    CompletedRatings,
    FileRatingModel,
    Matrices,
    RatingModel,
    Shape,
)
from mnarbench.simulation.world import WorldSpec
from mnarbench.study.trained import TrainedPredictions

PREDICTION_MODELS: Mapping[str, type[PredictionModel]] = index_by_kind(
    SwapPredictions, MappedPredictions, NormalPredictions, PredictionMatrix, TrainedPredictions
)
# The top-level sections whose key `kind` selects a class, with their classes by kind.
CLASSES_BY_SECTION: dict[str, Mapping[str, type[TaggedConfig]]] = {
    "ratings": RATING_MODELS,
    "observation": OBSERVATION_MODELS,
    "propensity": PROPENSITY_MODELS,
    "imputation": IMPUTATIONS,
}
DEFAULT_KINDS = {"propensity": "exact", "imputation": "steck"}
MAX_NAME_LENGTH = 60  # of a study, a scenario or an estimator


class UserEstimator(Config, frozen=True):
    """An entry of `[estimators]` that refers to a user-defined function.

    Attributes:
        function: The function, as FILE.py:FUNCTION.
        parameters: Its keyword arguments.
    """

    function: str
    parameters: dict[str, Any] = field(default_factory=dict)


# An entry of `[estimators]` with models of its own is its validated table.
type EstimatorEntry = Estimator | UserEstimator | dict[str, Any]


class PublishedTable(Config, frozen=True):
    """A table from a paper. Reports compare results with it; no computation depends on it.

    Attributes:
        source: The citation.
        loss: The metric that the table reports.
        unit: The quantity in `figures`.
        figures: The value and optionally its standard deviation, by scenario and estimator.
        decimals: The number of decimal places in the paper.
        heading: The label of the published figures in a report.
        note: A remark that is printed with the comparison.
    """

    source: str
    loss: str
    unit: Literal["unsigned-percent", "relative-bias", "estimate"]
    figures: dict[str, dict[str, tuple[Real, ...]]]
    decimals: Annotated[int, Meta(ge=0, le=12)] = 3
    heading: str = "Published"
    note: str = ""


class _UntaggedSettings(Config, frozen=True):
    """The top-level keys of a study that msgspec can validate without selecting a class."""

    name: Annotated[str, Meta(min_length=1, max_length=MAX_NAME_LENGTH)]
    description: str = ""
    users: PositiveInt | None = None
    items: PositiveInt | None = None
    seed: Annotated[int, Meta(ge=0)] = 0
    loss: str = "mse"
    # Whether all scenarios use the same masks, as model selection requires.
    shared_masks: bool = False
    # The default grid of the `sweep` command: values by dotted key.
    sweep: dict[str, list[Any]] = field(default_factory=dict)
    # The number of cells that each trial draws uniformly, in addition to its mask.
    random_sample: PositiveInt | None = None
    # Whether that sample is designed for each scenario's model, as `design-sample` does.
    designed_sample: bool | None = None
    # The default number of trials.
    trials: PositiveInt | None = None
    # Whether the study's estimators also run when a command names only user-defined ones.
    keep_estimators: bool | None = None
    # Named sets of overrides, and the name of the set that was applied.
    worlds: dict[str, dict[str, Any]] | None = None
    world: str | None = None
    # The ranking that a sweep point belongs to, and the overrides that each group's worlds share.
    group: Annotated[str, Meta(min_length=1, max_length=MAX_NAME_LENGTH)] | None = None
    groups: dict[str, dict[str, Any]] | None = None


class Study(_UntaggedSettings, frozen=True, kw_only=True):
    """All settings of a study, as described in docs/studies.md."""

    ratings: RatingModel
    observation: ObservationModel
    propensity: PropensityModel = ExactPropensity()
    imputation: ImputationModel = Steck()
    scenarios: dict[str, PredictionModel]
    estimators: dict[str, EstimatorEntry]
    published: PublishedTable | None = None
    reading: ReadOptions | None = None  # for the files in `roles_by_path`

    @property
    def roles_by_path(self) -> dict[str, str]:
        """The role of each input file by path: "log", "rating", "propensity" or "prediction"."""
        roles = {}
        if isinstance(self.ratings, CompletedRatings):
            roles[self.ratings.file] = "log"
        elif isinstance(self.ratings, FileRatingModel):
            roles[self.ratings.file] = "rating"
        if isinstance(self.observation, PropensityMatrix):
            roles[self.observation.file] = "propensity"
        for model in self.scenarios.values():
            if isinstance(model, PredictionMatrix):
                roles[model.file] = "prediction"
        return roles

    @property
    def random_sample_size(self) -> int | None:
        """The number of cells in each trial's random sample, or None if there is no sample."""
        if self.random_sample is None and isinstance(self.propensity, NaiveBayesPropensity):
            return self.propensity.sample
        return self.random_sample

    @property
    def weights_leak_ratings(self) -> bool:
        """Whether the weight of an unobserved cell carries information about its rating."""
        if self.propensity.reads_rating:
            return True
        # The predictions of the scenario `shown_by` are correlated with the ratings.
        depends_on_ratings = self.observation.depends_on_rating or bool(self.observation.shown_by)
        return self.propensity.reads_true_propensity and depends_on_ratings

    def get_shape(self, matrices: Matrices) -> Shape:
        """Return the numbers of users and items, from the ratings in `matrices` if from a file."""
        if not isinstance(self.ratings, FileRatingModel):
            assert self.users and self.items
            return self.users, self.items
        user_count, item_count = matrices[self.ratings.file].shape
        if self.users not in (None, user_count) or self.items not in (None, item_count):
            raise InputError(
                f"{self.ratings.file} has {user_count} users × {item_count} items, which is not "
                "the size that the study gives. Remove the keys users and items: the file "
                "determines them."
            )
        return user_count, item_count

    def get_world_spec(self, scenario: str, matrices: Matrices) -> WorldSpec:
        """Return the settings that determine the world of `scenario`, given `matrices`."""
        exposure_scenario = None
        if self.observation.shown_by:
            name = resolve_name(self.observation.shown_by, self.scenarios, "scenario")
            exposure_scenario = (name, self.scenarios[name])
        shape = self.get_shape(matrices)
        self._check_random_sample_size(shape[0] * shape[1])
        return WorldSpec(
            self.seed,
            shape,
            self.ratings,
            self.observation,
            scenario,
            self.scenarios[scenario],
            self.shared_masks,
            exposure_scenario,
        )

    def _check_random_sample_size(self, cell_count: int) -> None:
        if self.random_sample_size and self.random_sample_size > cell_count:
            key = "random_sample" if self.random_sample else "propensity.sample"
            raise InputError(
                f"{key} = {self.random_sample_size:,} exceeds the number of cells, {cell_count:,}"
            )

    def select_scenarios(self, names: Iterable[str]) -> list[str]:
        """Resolve scenario `names` and return them in the study's order. No names selects all."""
        selected_names = {resolve_name(name, self.scenarios, "scenario") for name in names}
        if not selected_names:
            return list(self.scenarios)
        return [name for name in self.scenarios if name in selected_names]

    def get_estimator_entry(self, name: str) -> tuple[Estimator | UserEstimator, dict[str, Any]]:
        """Return the entry `name` of `[estimators]`, and the tables of its own models by stage."""
        entry = self.estimators[name]
        if not isinstance(entry, dict):
            return entry, {}
        settings, model_tables = split_model_specs(entry)
        return _parse_estimator(name, settings), model_tables

    def build_pipeline(self, registry: PluginRegistry) -> Pipeline:
        """Build the propensity and imputation stages, loading user functions from `registry`."""
        return Pipeline(
            self.propensity,
            self.imputation,
            _load_stage_plugin(self.propensity, registry),
            _load_stage_plugin(self.imputation, registry),
            self.propensity.floor,
        )


def _load_stage_plugin(
    stage: PropensityModel | ImputationModel, registry: PluginRegistry
) -> Plugin | None:
    if not stage.function:
        return None
    return registry.load_plugin(stage.function, stage.parameters)


def parse_study(table: Mapping[str, Any]) -> Study:
    """Validate a study's `table` and convert it to a `Study`.

    Raises:
        InputError: Names the first invalid key.
    """
    study_keys = get_config_keys(Study)
    unparsed = {resolve_name(key, study_keys, "key"): value for key, value in table.items()}
    for section in "ratings", "observation", "scenarios":
        if not unparsed.get(section):
            raise InputError(f"the study needs a [{section}] table")

    fields: dict[str, Any] = {}
    for section, classes in CLASSES_BY_SECTION.items():
        if section in unparsed:
            default_kind = DEFAULT_KINDS.get(section)
            fields[section] = parse_tagged_config(
                classes, unparsed.pop(section), section, default_kind
            )
    fields["scenarios"] = _parse_scenarios(unparsed.pop("scenarios"))
    fields["estimators"] = _parse_estimators(unparsed.pop("estimators", None))
    for section, config_class in ("published", PublishedTable), ("reading", ReadOptions):
        if section_table := unparsed.pop(section, None):
            fields[section] = parse_config(config_class, section_table, section)

    untagged_settings = parse_config(_UntaggedSettings, unparsed, "")
    fields |= structs.asdict(untagged_settings)
    fields["loss"] = get_metric(untagged_settings.loss).name
    study = Study(**fields)
    _check_dependent_keys(study)
    _check_superseded_keys(study)
    return study


def _check_dependent_keys(study: Study) -> None:
    """Raise `InputError` if a key is missing that another key of `study` requires."""
    if not isinstance(study.ratings, FileRatingModel) and not (study.users and study.items):
        raise InputError("the study needs the keys users and items")
    if study.observation.exposure is not None and not study.observation.shown_by:
        raise InputError("observation.exposure needs observation.shown_by, the name of a scenario")
    if study.designed_sample and not study.random_sample:
        raise InputError("designed_sample needs random_sample, the expected number of its cells")
    for section, stage in ("propensity", study.propensity), ("imputation", study.imputation):
        if stage.parameters and not stage.function:
            raise InputError(f"{section}.parameters need {section}.function to take them")


def _check_superseded_keys(study: Study) -> None:
    """Raise `InputError` if a key of `study` is set although another makes it inapplicable."""
    observation = study.observation
    if isinstance(observation, PopularityObservation):
        if observation.user_sigma is not None:
            _require_default(observation, "observation", "user_ratio", "user_sigma")
        if observation.item_sigma is not None:
            _require_default(observation, "observation", "item_ratio", "item_sigma")
    for name, model in study.scenarios.items():
        if isinstance(model, TrainedPredictions) and model.reads_log:
            _require_default(model, f"scenarios.{name}", "density", 'trained_on = "log"')


def _require_default(config: Config, table_name: str, key: str, superseding_setting: str) -> None:
    """The default of `key` is accepted because a stored study has every key."""
    defaults = {config_field.name: config_field.default for config_field in structs.fields(config)}
    value = getattr(config, key)
    if value != defaults[key]:
        raise InputError(
            f"{table_name}.{key} = {value:g} has no effect with {superseding_setting}. "
            "Remove one of them."
        )


def _parse_scenarios(section_table: object) -> dict[str, PredictionModel]:
    entries = _require_named_entries(section_table, "scenarios")
    return {
        name: parse_tagged_config(PREDICTION_MODELS, entry, f"scenarios.{name}")
        for name, entry in entries.items()
    }


def _parse_estimators(section_table: object) -> dict[str, EstimatorEntry]:
    if not section_table:
        section_table = {name: {} for name in DEFAULT_ESTIMATORS}
    entries = _require_named_entries(section_table, "estimators")
    return {name: _parse_estimator_entry(name, entry) for name, entry in entries.items()}


def _parse_estimator_entry(name: str, entry: object) -> EstimatorEntry:
    """Parse the `entry` of `[estimators]` called `name`, with the models that it names."""
    table_name = f"estimators.{name}"
    settings, model_specs = split_model_specs(require_table(entry, table_name))
    check_stage_spelling(settings, table_name)
    estimator = _parse_estimator(name, settings)
    if not model_specs:
        return estimator
    table: dict[str, Any] = to_json_compatible(estimator)
    for stage, spec in model_specs.items():
        if isinstance(estimator, Estimator):
            check_stage_is_used(estimator, stage)
        table[stage] = validate_model_spec(stage, spec, f"{table_name}.{stage}")
    return table


def _parse_estimator(name: str, table: Mapping[str, Any]) -> Estimator | UserEstimator:
    """Parse the `table` of the estimator `name`, without its models. `kind` defaults to `name`."""
    table_name = f"estimators.{name}"
    if "function" in table:
        return parse_config(UserEstimator, table, table_name)
    default_kind = None
    if "kind" not in table:
        default_kind = resolve_name(name, ESTIMATORS, "estimator")
    return parse_tagged_config(ESTIMATORS, table, table_name, default_kind)


def _require_named_entries(section_table: object, section: str) -> Mapping[str, Any]:
    """Return `section_table` if its keys are valid names that are unique regardless of case."""
    entries = require_table(section_table, section)
    names_by_folded_name: dict[str, str] = {}
    for name in entries:
        if not name.strip() or not name.isprintable() or len(name) > MAX_NAME_LENGTH:
            raise InputError(
                f"{section}: a name needs 1 to {MAX_NAME_LENGTH} printable characters, "
                f"unlike {name!r}"
            )
        earlier_name = names_by_folded_name.setdefault(name.casefold(), name)
        if earlier_name != name:
            raise InputError(f"{section}: '{earlier_name}' and '{name}' differ only in case")
    return entries
