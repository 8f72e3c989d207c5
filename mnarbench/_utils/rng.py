"""Random streams that are keyed by their purpose, not by the thread or task that draws from them.

Results therefore do not depend on the thread count, the sharding, or the selection of scenarios
and estimators.
"""

from hashlib import blake2s

import numpy as np


def create_bit_generator(seed: int, *purpose: str | int) -> np.random.PCG64:
    """Create the bit generator of the stream that `seed` and the key `purpose` identify."""
    digest = blake2s(repr(purpose).encode(), digest_size=16).digest()
    spawn_key = np.frombuffer(digest, "<u4").tolist()
    return np.random.PCG64(np.random.SeedSequence(seed, spawn_key=spawn_key))


def create_rng(seed: int, *purpose: str | int) -> np.random.Generator:
    """Create a NumPy generator on the stream `create_bit_generator(seed, *purpose)`."""
    return np.random.Generator(create_bit_generator(seed, *purpose))
