"""The versions of the software that decides a stored result."""

import platform
import sys
from collections.abc import Mapping

import numpy as np

from mnarbench._utils.hashing import hash_package_source
from mnarbench.version import __version__

# Another version of one of these can give other numbers from the same seed.
_DECISIVE_KEYS = "mnarbench", "mnarbench_source", "numpy"


def get_software_versions() -> dict[str, str]:
    """The versions that this process runs, by name. `mnarbench_source` tells builds apart."""
    versions = {
        "mnarbench": __version__,
        "mnarbench_source": hash_package_source(),
        "python": platform.python_version(),
        "numpy": np.__version__,
    }
    # Reading the installer's metadata would take longer than a small run.
    if numba_version := getattr(sys.modules.get("numba"), "__version__", None):
        versions["numba"] = numba_version
    return versions


def get_software_key(versions: Mapping[str, str]) -> tuple[str, ...]:
    """Those of `versions` that must be equal for two results to be pooled."""
    return tuple(versions.get(key, "") for key in _DECISIVE_KEYS)


def is_current_software(versions: Mapping[str, str]) -> bool:
    """Whether `versions` are those of this process, as far as they decide a result."""
    return get_software_key(versions) == get_software_key(get_software_versions())


def describe_software(versions: Mapping[str, str]) -> str:
    """`versions` in words, as in "mnarbench 0.1.0 with NumPy 2.4.6"."""
    version, source, numpy_version = get_software_key(versions)
    is_other_build = version == __version__ and source != hash_package_source()
    build = "another build of " if is_other_build else ""
    return f"{build}mnarbench {version} with NumPy {numpy_version}"
