"""Creating the estimator versions that tell one command's trials from those of others."""

import os
from collections.abc import Mapping
from functools import cache

from mnarbench._utils.hashing import hash_inputs, hash_values
from mnarbench.benchmark.store.records import EstimatorVersion
from mnarbench.estimation.estimator_specs import ConfiguredEstimator
from mnarbench.estimation.estimators.base import Estimator
from mnarbench.estimation.pipeline import Pipeline, uses_imputation
from mnarbench.io.paths import split_column_selector
from mnarbench.plugins.plugin import Plugin
from mnarbench.storage.software import get_software_key, get_software_versions
from mnarbench.study.loading import (
    ResolvedStudy,
    serialize_settings,
)
from mnarbench.study.schema import Study


class VersionFactory:
    """Creates the estimator versions of one command on the run of `resolved_study`.

    Attributes:
        inputs: For each fingerprint, the digest of each file that its trials read.
    """

    def __init__(self, resolved_study: ResolvedStudy) -> None:
        self.inputs: dict[str, dict[str, str]] = {}
        self._resolved_study = resolved_study
        self._software = get_software_key(get_software_versions())
        self._command_id = os.urandom(8)
        self._hash_file = cache(_hash_data_file)

    def create_versions(
        self,
        study: Study,
        pipelines: Mapping[str, Pipeline],
        estimators: Mapping[str, ConfiguredEstimator],
        varies_world: bool,
    ) -> dict[str, EstimatorVersion]:
        """The version of each estimator at one point of a sweep.

        Args:
            study: The point's settings.
            pipelines: The propensity and imputation models of each estimator, by name.
            estimators: By name.
            varies_world: Whether an entry of `[worlds]` is among the point's settings.
        """
        data_digests = {}
        if self._resolved_study.file and self._resolved_study.file_digest:
            data_digests[self._resolved_study.file] = self._resolved_study.file_digest
        # The run's identity covers its own matrices, but not those that a sweep brings.
        swept_data = [serialize_settings(study)] if varies_world else []
        for file in study.roles_by_path:
            data_digests |= self._hash_file(file)
            if file not in self._resolved_study.study.roles_by_path:
                swept_data += self._hash_file(file).values()

        versions = {}
        for name, configured in estimators.items():
            plugins = list_plugins(configured.estimator, pipelines[name])
            signatures = [plugin.signature for plugin in plugins]
            if configured.models:  # A name that the user chose does not determine the models.
                signatures.append(configured.signature)
            signature = hash_values(swept_data, signatures)
            # What a user's function reads is unknown, so no other command has its fingerprint.
            command_id = self._command_id if plugins else None
            fingerprint = hash_values(signature, self._software, command_id)
            versions[name] = EstimatorVersion(
                origin=configured.origin,
                fingerprint=fingerprint,
                estimator_signature=configured.signature,
                signature=signature,
                calls_user_code=bool(plugins),
                models=configured.model_labels,
            )
            digests = self.inputs.setdefault(fingerprint, {})
            digests |= data_digests
            for plugin in plugins:
                digests |= plugin.source_digests
        return versions


def _hash_data_file(file: str) -> dict[str, str]:
    path, _ = split_column_selector(file)
    return hash_inputs([path])


def list_plugins(estimator: Estimator | Plugin, pipeline: Pipeline) -> list[Plugin]:
    """The user's functions that the results of `estimator` depend on, through `pipeline` too."""
    stages = [estimator, pipeline.propensity_function]
    if uses_imputation(estimator):
        stages.append(pipeline.imputation_function)
    return [stage for stage in stages if isinstance(stage, Plugin)]
