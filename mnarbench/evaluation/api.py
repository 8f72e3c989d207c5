"""`mnarbench.evaluate`: debiased metrics of models on a real log."""

import functools
import inspect
import logging
from collections.abc import Callable
from dataclasses import replace

from mnarbench._utils.arrays import Array
from mnarbench._utils.files import track_inputs
from mnarbench._utils.parallel import open_executor
from mnarbench.errors import InputError, Parameter
from mnarbench.estimation.imputation.offsets import CrossFittedOffsets
from mnarbench.estimation.pipeline import Pipeline
from mnarbench.evaluation.components import EvaluationComponents, resolve_components
from mnarbench.evaluation.diagnostics import describe_population
from mnarbench.evaluation.evaluator import LogEvaluator
from mnarbench.evaluation.exponents import add_exponent_sweep
from mnarbench.evaluation.inputs import LogInputs, read_inputs
from mnarbench.evaluation.log_sample import LogSample, build_pipeline
from mnarbench.evaluation.logged_metrics import add_logged_metrics
from mnarbench.evaluation.options import EvaluationOptions
from mnarbench.evaluation.own_models import OwnModelEstimators
from mnarbench.evaluation.requirements import check_click_propensities, lacks_propensities
from mnarbench.evaluation.results import Evaluation
from mnarbench.evaluation.segment_definitions import define_segments
from mnarbench.evaluation.segments import add_segments
from mnarbench.io.features import read_features
from mnarbench.plugins.plugin import Plugin
lazy from mnarbench._utils.jit import warm_up_numba


def _accept_arguments_of[**Arguments, Options, Result](
    options_class: Callable[Arguments, Options],
) -> Callable[[Callable[[Options], Result]], Callable[Arguments, Result]]:
    """Turn a function of an options record into a function of that record's arguments.

    Type checkers, `inspect.signature` and `help` all see the arguments of `options_class`.
    """

    def decorate_function(function: Callable[[Options], Result]) -> Callable[Arguments, Result]:
        @functools.wraps(function, assigned=("__module__", "__name__", "__qualname__"))
        def call_with_options(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            try:
                signature.bind(*args, **kwargs)
            except TypeError as error:
                raise TypeError(f"{function.__name__}() {error}") from None
            return function(options_class(*args, **kwargs))

        return_type = inspect.signature(function).return_annotation
        signature = inspect.signature(options_class).replace(return_annotation=return_type)
        vars(call_with_options)["__signature__"] = signature
        # Under `python -OO` there are no docstrings.
        summary, _, remainder = (inspect.getdoc(function) or "").partition("\n\n")
        argument_docs = inspect.getdoc(vars(options_class)["__init__"])
        call_with_options.__doc__ = f"{summary}\n\n{argument_docs}\n\n{remainder}"
        return call_with_options

    return decorate_function


@_accept_arguments_of(EvaluationOptions)
def evaluate(options: EvaluationOptions) -> Evaluation:
    """Estimate how good models are on all users and items, from a log of self-selected ratings.

    Returns:
        The answer for each model, with every other estimate and the diagnostics.
    """
    # The estimation is tracked too, because the user's functions may open files.
    with track_inputs() as input_paths:
        components = resolve_components(options)
        with open_executor(1) as executor:
            executor.submit(_start_numba)  # Reading mostly releases the GIL.
            inputs = read_inputs(options, components)
        check_click_propensities(inputs.dataset, options)
        segments = define_segments(inputs, options)
        sample = _create_sample(options, components, inputs)
        own_model_estimators = OwnModelEstimators(sample, inputs, components, options)
        result = LogEvaluator(sample, inputs, components.estimators, options).evaluate_models()
        add_logged_metrics(result, inputs, options)
        if options.positives_only and not sample.has_propensities and not result.answer:
            add_exponent_sweep(result, sample, inputs, options)
        add_segments(result, segments, sample, inputs, options)
        if sample.has_propensities and len(result.weights):
            result.weights = result.weights[inputs.original_order]
        else:
            result.weights = result.weights[:0]
            result.diagnostics = describe_population(inputs)
        own_model_estimators.add_estimates(result)
    result.notes += inputs.notes
    return Evaluation(result, input_paths)


def _start_numba() -> None:
    warm_up_numba()  # Resolving the lazy import here keeps it off the calling thread.


def _create_sample(
    options: EvaluationOptions, components: EvaluationComponents, inputs: LogInputs
) -> LogSample:
    dataset = inputs.dataset
    has_function = components.propensity_function is not None
    has_propensities = not lacks_propensities(dataset, has_function, options)
    if not has_propensities:
        dataset = replace(dataset, propensities="uniform")
    features: tuple[Array | None, Array | None] = (None, None)
    if _uses_features(options, components, inputs):
        features = read_features(
            options.user_features, options.item_features, inputs.population, options.read_options
        )
    pipeline = _create_pipeline(options, components, replace(inputs, dataset=dataset))
    return LogSample(dataset, inputs.population, features, pipeline, has_propensities)


def _uses_features(
    options: EvaluationOptions, components: EvaluationComponents, inputs: LogInputs
) -> bool:
    """Whether a component reads features. Features that nothing would read are an error."""
    if options.user_features is None and options.item_features is None:
        return False
    if inputs.dataset.propensities != "logistic" and not components.may_read_features:
        if any(key.column is not None for key in options.segment_keys):
            return False
        raise InputError(
            t"{Parameter('user_features')} and {Parameter('item_features')} are used only by "
            t"{Parameter('propensities', 'logistic')}, by a function of yours, or by a segment "
            t"that names their column, such as {Parameter('segment', 'user:COLUMN')}. The "
            t"segments user-activity and item-popularity need no features."
        )
    population = inputs.population
    if population.shape != (len(population.users), len(population.items)):
        raise InputError(
            t"features are needed for all users and items, but {Parameter('users')} and "
            t"{Parameter('items')} add some that have no id"
        )
    return True


def _create_pipeline(
    options: EvaluationOptions, components: EvaluationComponents, inputs: LogInputs
) -> Pipeline:
    """Return the propensity and imputation stages for the evaluated rows of the log."""
    if options.share is not None and isinstance(inputs.dataset.propensities, str):
        logging.getLogger(__name__).info(
            "--share has no effect on fitted propensities, which describe this log."
        )
    # The floor is on the scale of the propensities as they were supplied.
    floor = None if options.floor is None else options.floor * inputs.share
    pipeline = build_pipeline(inputs.dataset, components.propensity_function, floor)
    if isinstance(components.imputation, Plugin):
        return pipeline._replace(
            imputation=CrossFittedOffsets(), imputation_function=components.imputation
        )
    return pipeline._replace(imputation=components.imputation)
