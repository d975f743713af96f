"""Problems whose right recommendation or verdict is known, because their truth is planted."""

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import fastreg


def targets(rng, signal, family):
    """Targets around a signal. For numbers it explains from half to nine tenths of the variance."""
    signal = signal / (signal.std() or 1)
    if family == "binomial":
        return np.where(rng.random(len(signal)) < expit(3 * signal), "yes", "no")
    if family == "poisson":
        return rng.poisson(np.exp(1 + 0.6 * signal))
    return signal + rng.uniform(1 / 3, 1) * rng.normal(size=len(signal))


def linear(rng, rows, columns, matter, family="gaussian"):
    X = rng.normal(size=(rows, columns))
    coefs = rng.choice([-1, 1], matter) * rng.uniform(0.5, 1.5, matter)
    return X, targets(rng, X[:, :matter] @ coefs, family)


def grouped(rng, family="gaussian"):
    """Eight groups of five near copies, of which three groups matter."""
    causes = rng.normal(size=(300, 8))
    X = causes.repeat(5, axis=1) + rng.uniform(0.1, 0.35) * rng.normal(size=(300, 40))
    return X, targets(rng, X[:, :15].sum(axis=1), family)


def curved(rng, family="gaussian"):
    X = rng.normal(size=(300, 5))
    a, b = X.T[:2]
    shapes = a * b, a + np.abs(2 * b), np.cos(2 * a), np.sign(a) * np.sign(b) + a / 2
    signal = shapes[rng.integers(len(shapes))]
    return X, targets(rng, signal - signal.mean(), family)


def wave(rng):
    x = rng.uniform(-1, 1, 30)
    return x[:, None], np.sin(np.pi * x) + 0.3 * rng.normal(size=30)


def truths(family):
    """For each kind of truth, the right models and a maker of its data."""
    return {
        "sparse": ({"lasso", "elasticnet"}, lambda rng: linear(rng, 300, 40, 4, family)),
        "dense": ({"ridge"}, lambda rng: linear(rng, 300, 20, 20, family)),
        "grouped": ({"elasticnet"}, lambda rng: grouped(rng, family)),
        "wide": ({"elasticnet"}, lambda rng: linear(rng, 80, 200, 5, family)),
        "noise": ({"ridge"}, lambda rng: linear(rng, 300, 20, 0, family)),
    }


RIDGE, LOGISTIC, POISSON = fastreg.Ridge(), fastreg.LogisticRegression(), fastreg.PoissonRegressor
DEGREE_15 = make_pipeline(PolynomialFeatures(15), LinearRegression())
SLOW = fastreg.GradientDescentRegressor("sgd", lr=1e-4, max_epochs=5, random_state=0)

# For each kind of model: the right verdict, the estimator, and a maker of its data.
MODELS = {
    "a line for a curve": ("underfit", RIDGE, curved),
    "too much penalty": ("underfit", fastreg.Ridge(1000), lambda rng: linear(rng, 200, 8, 4)),
    "too few steps": ("underfit", SLOW, lambda rng: linear(rng, 200, 8, 4)),
    "a line for curved classes": ("underfit", LOGISTIC, lambda rng: curved(rng, "binomial")),
    "counts, too much penalty": (
        "underfit",
        POISSON(20),
        lambda rng: linear(rng, 200, 8, 4, "poisson"),
    ),
    "60 rows, 40 columns": ("overfit", fastreg.Ridge(1e-3), lambda rng: linear(rng, 60, 40, 3)),
    "degree 15 on 30 rows": ("overfit", DEGREE_15, wave),
    "a full tree": (
        "overfit",
        DecisionTreeRegressor(random_state=0),
        lambda rng: linear(rng, 200, 8, 4),
    ),
    "a full tree of classes": (
        "overfit",
        DecisionTreeClassifier(random_state=0),
        lambda rng: linear(rng, 200, 8, 4, "binomial"),
    ),
    "a line for a line": ("good", RIDGE, lambda rng: linear(rng, 200, 8, 4)),
    "a tuned lasso": ("good", fastreg.LassoCV(alphas=20), lambda rng: linear(rng, 200, 30, 4)),
    "logistic for logistic": ("good", LOGISTIC, lambda rng: linear(rng, 300, 6, 4, "binomial")),
    "Poisson for counts": ("good", POISSON(0.01), lambda rng: linear(rng, 200, 8, 4, "poisson")),
    "a line for noise": ("no signal", RIDGE, lambda rng: linear(rng, 200, 8, 0)),
    "a full tree for noise": (
        "no signal",
        DecisionTreeRegressor(random_state=0),
        lambda rng: linear(rng, 100, 8, 0),
    ),
    "coin tosses": ("no signal", LOGISTIC, lambda rng: linear(rng, 200, 8, 0, "binomial")),
}


def recommends_rightly(family, kind, seed):
    right, make = truths(family)[kind]
    return fastreg.recommend(*make(np.random.default_rng(seed)), family=family).model in right


def diagnoses_rightly(kind, seed):
    right, estimator, make = MODELS[kind]
    return fastreg.diagnose(estimator, *make(np.random.default_rng(seed))).verdict == right
