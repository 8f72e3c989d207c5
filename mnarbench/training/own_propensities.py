"""The rows that name their own propensity model, as in "MF-IPS(propensity=popularity)"."""

from collections.abc import Iterable

from mnarbench.errors import InputError
from mnarbench.learners.presets import LEARNERS
from mnarbench.training.candidates import Candidate


def list_own_propensities(candidates: Iterable[Candidate]) -> list[str]:
    """The distinct propensity models that `candidates` name.

    Raises:
        InputError: If a learner that uses no propensities names one.
    """
    specs = []
    for candidate in candidates:
        if candidate.propensity is None:
            continue
        if isinstance(candidate.source, str) and not LEARNERS[candidate.source].weighted:
            raise InputError(
                f"{candidate.name}: {candidate.source} uses no propensities. Remove "
                f"propensity={candidate.propensity}, or choose a weighted learner such as MF-IPS."
            )
        specs.append(candidate.propensity)
    return list(dict.fromkeys(specs))
