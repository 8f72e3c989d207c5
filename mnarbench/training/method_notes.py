"""The notes on built-in learners whose method differs from that of their paper."""

from collections.abc import Iterable

from mnarbench.training.candidates import Candidate

# By learner name. A table prints each after the name of its row and a colon.
METHOD_NOTES = {
    "MF-TDR": (
        "the targeting step adds a constant to the pseudo-ratings, whereas the original TDR adds a "
        "multiple of 1/p − 1 to the imputed errors."
    ),
    "MF-StableDR": (
        "the weights are tilted exponentially toward the stabilization constraint, whereas the "
        "original StableDR trains the propensity model toward it."
    ),
    "MF-MNAR": (
        "the model is fitted at its posterior mode, whereas the original uses approximate Bayesian "
        "inference."
    ),
}


def get_method_notes(candidates: Iterable[Candidate]) -> dict[str, str]:
    """The note of each of `candidates` that has one, by the name of its row."""
    return {
        candidate.name: METHOD_NOTES[candidate.source]
        for candidate in candidates
        if isinstance(candidate.source, str) and candidate.source in METHOD_NOTES
    }
