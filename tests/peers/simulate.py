"""Write simulated.csv, the data on which results.R runs the peers. No row is a real person."""

from pathlib import Path

import numpy as np
import pandas as pd

rng, n = np.random.default_rng(20), 600
group, age, female = rng.integers(0, 3, n), rng.integers(55, 90, n), rng.integers(0, 2, n)
stratum, psu = rng.integers(1, 11, n), rng.integers(1, 4, n)
theta = rng.normal(size=n) - 0.4 * (group == 2) + 0.3 * rng.normal(size=(11, 4))[stratum, psu]
specific = rng.normal(size=(3, n)) * [[1.2], [1.0], [0]]
data = pd.DataFrame({"group": group, "age": age, "female": female, "stratum": stratum, "psu": psu})
data["w"] = rng.lognormal(0, 0.5, n).round(2)
data["matching"] = (theta + rng.normal(0, 0.3, n)).round(3)
for j, slope in enumerate(np.linspace(1.1, 2.0, 9)):
    linear = slope * theta + specific[j // 3] - 0.9 * (group == 1) * (j == 8)
    answer = np.searchsorted([-1.8, 0, 1.6], linear + rng.logistic(size=n))
    data[f"i{j + 1}"] = np.where(rng.random(n) < 0.04, np.nan, answer)
errors = rng.poisson(np.exp(0.3 + 0.03 * (age - 70) - 0.2 * female - 0.3 * theta))
data["score"] = np.maximum(30 - errors, 24)
data.to_csv(Path(__file__).with_name("simulated.csv"), index=False, float_format="%g")
