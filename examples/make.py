"""Write the synthetic log and the two models in this directory: python examples/make.py"""

from pathlib import Path

import numpy as np

import mnarbench

OUTPUT_DIRECTORY = Path(__file__).parent
# Each model is shrunk toward a constant. Most true ratings are low, so the higher one is worse.
SHRINKAGE_TARGETS = {"optimist": 3.5, "cautious": 2}


def write_log(simulation):
    user, item = np.nonzero(simulation.mask("Skew"))
    rating = simulation.ratings[user, item]
    propensity = simulation.propensities[user, item]
    np.savetxt(
        OUTPUT_DIRECTORY / "log.csv",
        np.column_stack([user, item, rating, propensity]),
        fmt=["%d", "%d", "%d", "%.4f"],
        delimiter=",",
        header="user,item,rating,propensity",
        comments="",
    )


def write_models(ratings):
    rng = np.random.default_rng(0)
    for name, target in SHRINKAGE_TARGETS.items():
        predictions = (ratings + target) / 2 + rng.normal(0, 0.5, ratings.shape)
        np.save(OUTPUT_DIRECTORY / f"{name}.npy", predictions.astype(np.float16))
        print(f"The true MSE of {name} is {np.mean((predictions - ratings) ** 2):.3f}.")


def main():
    simulation = mnarbench.simulate("learning", overrides={"users": 150, "items": 100})
    write_log(simulation)
    write_models(simulation.ratings)


if __name__ == "__main__":
    main()
