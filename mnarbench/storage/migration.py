"""All knowledge of how earlier releases stored their results.

Releases up to 0.2.0 wrote format 1, in which a trial has a standard error in place of the margins
of its interval. They stored no signature of an estimator and no digest of the study file, and they
identified the inputs of `train` by modification time. Release 0.1.0 wrote no checksums.
"""

from collections.abc import Mapping
from pathlib import Path

import msgspec
import numpy as np

from mnarbench._utils.arrays import Array

# The signature of an estimator whose request has none.
UNKNOWN_SIGNATURE = "unknown"
# An interval of format 1 is the estimate ± this many standard errors.
_FORMAT_1_CRITICAL_VALUE = 1.959963984540054


def requires_checksum(versions: Mapping[str, str]) -> bool:
    """Whether the software `versions` that wrote a file gave it a checksum."""
    return versions.get("mnarbench") != "0.1.0"


def upgrade_content(content: bytes, versions: Mapping[str, str]) -> bytes:
    """Add today's keys to the JSON `content` that the software `versions` wrote."""
    if "mnarbench_source" in versions:
        return content
    document = msgspec.json.decode(content)
    if not isinstance(document, dict):
        return content
    is_request = "trials" in document and "points" in document
    if is_request:
        for point in document["points"]:
            for estimator in point["estimators"].values():
                estimator["signature"] = UNKNOWN_SIGNATURE
                estimator["calls_user_code"] = bool(estimator.get("origin"))
    is_manifest = "settings" in document and "overrides" in document
    if is_manifest:
        document["seed_is_overridden"] = True  # It is unknown, and this keeps the run's seed.
    return msgspec.json.encode(document)


def upgrade_trial_arrays(arrays: dict[str, Array], stored_format: int) -> dict[str, Array]:
    """Add today's arrays to the `arrays`, by name, of a file of trials in `stored_format`."""
    if stored_format > 1:
        return arrays
    half_widths = _FORMAT_1_CRITICAL_VALUE * arrays["stderr"].astype(float)
    series_count, trial_count = half_widths.shape
    margins = np.broadcast_to(half_widths[:, None, :], (series_count, 2, trial_count))
    return arrays | {"margins": margins}


def find_files_changed_since(modification_times: Mapping[str, int | None]) -> list[str]:
    """The existing files whose modification time, in nanoseconds, is no longer the given one."""
    return [
        path
        for path, modification_time in modification_times.items()
        if Path(path).exists() and Path(path).stat().st_mtime_ns != modification_time
    ]
