"""The ondil side of gamlss_fits.py: a line "peer family smooth file" gets seconds and deviance."""

import sys
import time

import numpy as np
from ondil.distributions import Normal, StudentT
from ondil.estimators import OnlineDistributionalRegression

for line in sys.stdin:
    _, name, _, path = line.rstrip("\n").split("\t")
    table = np.loadtxt(path, delimiter=",", skiprows=1)
    y, x = table[:, 0].copy(), table[:, 1:].copy()
    family = {"NO": Normal, "TF": StudentT}[name]()
    equation = dict(enumerate(["all", "all", "intercept"][: family.n_params]))
    start = time.perf_counter()
    model = OnlineDistributionalRegression(family, equation, method="ols").fit(x, y)
    seconds = time.perf_counter() - start
    print(
        seconds, -2 * family.logpdf(y, model.predict_distribution_parameters(x)).sum(), flush=True
    )
