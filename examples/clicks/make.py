"""Write the synthetic clicks and the rankers in this directory: python examples/clicks/make.py"""

from pathlib import Path

import numpy as np

import mnarbench

OUTPUT_DIRECTORY = Path(__file__).parent
HELD_OUT_SHARE = 0.2
OVERRIDES = {
    "users": 400,
    "items": 200,
    "ratings.offsets": 0.3,
    "observation.density": 0.4,
    "observation.item_sigma": 1.2,
}


def write_pairs(name, mask):
    path = OUTPUT_DIRECTORY / name
    np.savetxt(path, np.argwhere(mask), "%d", ",", header="user,item", comments="")


def write_factors(name, matrix, factor_count):
    """Write the truncated singular value decomposition of `matrix`."""
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    np.savez(
        OUTPUT_DIRECTORY / name,
        user_factors=(left * values)[:, :factor_count].astype(np.float32),
        item_factors=right[:factor_count].T.astype(np.float32),
        users=np.arange(matrix.shape[0]),
        items=np.arange(matrix.shape[1]),
    )


def main():
    simulation = mnarbench.simulate("clicks", overrides=OVERRIDES)
    clicks = simulation.mask("Popular")
    is_held_out = np.random.default_rng(0).random(clicks.shape) < HELD_OUT_SHARE
    training = clicks & ~is_held_out
    write_pairs("train.csv", training)
    write_pairs("test.csv", clicks & is_held_out)
    write_factors("plain.npz", 1.0 * training, factor_count=3)
    item_weights = simulation.propensities.mean(axis=0) ** -0.7
    write_factors("weighted.npz", training * item_weights, factor_count=6)
    np.savez_compressed(OUTPUT_DIRECTORY / "oracle.npz", labels=simulation.ratings)


if __name__ == "__main__":
    main()
