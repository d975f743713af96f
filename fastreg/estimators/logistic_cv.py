"""`LogisticRegressionCV`."""

from copy import copy
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.metrics import get_scorer, log_loss
from sklearn.utils.validation import check_is_fitted

from fastreg._types import Array
from fastreg.data import checks
from fastreg.data.dataset import Dataset, InMemory
from fastreg.errors import warn
from fastreg.estimators.base import ConvergenceWarning
from fastreg.estimators.logistic import Logistic, LogisticRegression, total_weight
from fastreg.estimators.tuning import mixes_of, validator_for
from fastreg.model.path import Path
from fastreg.selection.result import choose, first_least
from fastreg.selection.scores import Coefficients, score
from fastreg.solvers.problem import Fit


class LogisticRegressionCV(Logistic):
    """`LogisticRegression`, with C and ``l1_ratio`` chosen by cross-validation.

    Parameters
    ----------
    Cs : int or array
        The values, or how many to space evenly in log from 1e-4 to 1e4. Ties go to the smaller.
    l1_ratios : list of float
        All are tried on the same folds.
    cv, shuffle, random_state
        As in `cv_path`. None is five stratified folds.
    rule : {"min", "1se"}
        Take the C of best score, or the smallest within one standard error of it.
    scoring : str or callable, optional
        Any scikit-learn scorer, so higher is better; by default accuracy. `score` uses it too.
        It sees ``sample_weight`` but not ``class_weight``.
    refit : bool
        If false, average each fold's best coefficients, C and mix instead of fitting all rows.
    class_weight, fit_intercept, standardize, penalty_factor, bounds, tol, max_iter, n_jobs
        As in `LogisticRegression`.
    solver, dual, intercept_scaling, verbose
        Accepted as in scikit-learn, with no effect.
    use_legacy_attributes : False
        The attributes always have the shapes below.

    Attributes
    ----------
    C_, l1_ratio_ : float
    Cs_, l1_ratios_ : ndarray
    scores_, n_iter_ : ndarray of shape (folds, mixes, Cs)
    coefs_paths_ : ndarray of shape (folds, mixes, Cs, 1 or classes, columns)
        With one more column, the last, for a fitted intercept.
    classes_, coef_, intercept_, n_features_in_, feature_names_in_
        As in `LogisticRegression`.

    Warns
    -----
    UserWarning
        If ``Cs`` is a count and the best score is at the largest.
    """

    def __init__(
        self,
        Cs: Any = 10,
        *,
        l1_ratios: Any = (0.0,),
        cv: Any = None,
        shuffle: bool = False,
        random_state: Any = None,
        rule: str = "min",
        scoring: Any = None,
        refit: bool = True,
        class_weight: Any = None,
        fit_intercept: bool = True,
        standardize: bool = False,
        penalty_factor: Any = None,
        bounds: Any = None,
        tol: float = 1e-6,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        solver: str = "lbfgs",
        dual: bool = False,
        intercept_scaling: float = 1.0,
        verbose: int = 0,
        use_legacy_attributes: bool = False,
    ) -> None:
        self.Cs = Cs
        self.l1_ratios = l1_ratios
        self.cv = cv
        self.shuffle = shuffle
        self.random_state = random_state
        self.rule = rule
        self.scoring = scoring
        self.refit = refit
        self.class_weight = class_weight
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.solver = solver
        self.dual = dual
        self.intercept_scaling = intercept_scaling
        self.verbose = verbose
        self.use_legacy_attributes = use_legacy_attributes

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Cross-validate, and keep the fit to all rows. ``groups`` is as in `cv_path`."""
        if self.use_legacy_attributes:
            raise ValueError("use_legacy_attributes must be False: only the new shapes are given")
        self._scorer()  # an unknown name fails before the work
        self._check_dask_scoring(X)
        unbalanced = self._open(X, y, sample_weight, classify=True)
        data, Cs = self._weigh_classes(unbalanced), self._grid()
        weight = total_weight(data)
        mixes = mixes_of(self._settings_at(Cs, weight), self.l1_ratios, "l1_ratios")
        validator = validator_for(self, data, mixes, groups, penalise_sums=True)
        fits: dict[tuple[int, int], list[Fit]] = {}

        def keep(fold: int, mix: int, own: list[Fit]) -> None:
            fits[fold, mix] = own

        results = validator.run(mixes, category=ConvergenceWarning, observe=keep)
        shape = validator.n_folds, len(mixes), len(Cs)
        scores, n_iter = np.empty(shape), np.empty(shape, int)
        paths = np.zeros((*shape, results[0].path.intercepts[0].size, data.n_columns + 1))
        for (k, mix), own in fits.items():
            used = Coefficients.of(own, data.n_columns)
            paths[k, mix][..., used.columns], paths[k, mix, ..., -1] = used.values, used.intercepts
            paths[k, mix, ..., :-1] = self._centred(paths[k, mix, ..., :-1], mixes[mix].alphas)
            held_out = validator.folds.validation(unbalanced, k)
            scores[k, mix] = self._fold_scores(used, paths[k, mix], held_out, mixes[0].family)
            if np.isnan(scores[k, mix]).all():
                raise ValueError(
                    f"in fold {k} of {len(scores)} (from 0), scoring={self.scoring!r} is NaN at "
                    "every C: if its rows lack a class, use fewer folds or 'neg_log_loss'"
                )
            n_iter[k, mix] = [fit.iterations for fit in own]
        self.Cs_, self.l1_ratios_ = Cs.astype(float), np.array([mix.l1_ratio for mix in mixes])
        ascending, given_order = np.sort(self.Cs_), self.Cs_.argsort().argsort()
        self.scores_, self.n_iter_ = scores[..., given_order], n_iter[..., given_order]
        self.coefs_paths_ = paths[:, :, given_order, :, : None if self.fit_intercept else -1]
        if self.refit:
            mix, k = self._choose(scores)
            self.C_, self.l1_ratio_ = float(ascending[k]), mixes[mix].l1_ratio
            self._keep(results[mix].path, k)
        else:
            self._average_best(scores, paths, results[0].path, weight)
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The ``scoring`` of the fitted model on these rows."""
        self._check_dask_scoring(X)
        if checks.is_dask(X) and self.scoring == "neg_log_loss":
            y, chances, weights = self._to_score("predict_proba", X, y, sample_weight)
            return -log_loss(y, chances, sample_weight=weights, labels=self.classes_)
        if checks.is_dask(X):
            return super().score(X, y, sample_weight)
        extra = {} if sample_weight is None else {"sample_weight": sample_weight}
        check_is_fitted(self, "coef_")
        labels, model = self.classes_.tolist(), self
        # "f1" and its like need a label 1, so as in the folds the second class is positive.
        lacks_one = isinstance(self.scoring, str) and len(labels) == 2 and 1 not in labels
        if lacks_one and np.isin(y, self.classes_).all():
            model, y = copy(self), (np.asarray(y) == self.classes_[1]).astype(int)
            model.classes_ = np.arange(2)
        return self._scorer()(model, X, y, **extra)

    def _check_dask_scoring(self, X: Any) -> None:
        if checks.is_dask(X) and self.scoring not in (None, "accuracy", "neg_log_loss"):
            raise ValueError('on Dask, scoring must be "accuracy" or "neg_log_loss"')

    def _scorer(self) -> Any:
        return get_scorer(self.scoring or "accuracy")

    def _grid(self) -> Array:
        if isinstance(self.Cs, Integral):
            return np.logspace(-4, 4, checks.check_count(self.Cs, "Cs, as a count,"))
        if np.ndim(self.Cs) != 1 or not len(self.Cs):
            raise ValueError("Cs must be a count or a list of at least one value")
        return np.array(self.Cs)

    def _fold_scores(self, fits: Coefficients, path: Array, data: Dataset, family: str) -> Any:
        """The score at each C. The usual two need no copy of the rows, nor every class in them."""
        if self.scoring in (None, "accuracy"):
            return 1 - score(fits, data, family, "misclassification")
        if self.scoring == "neg_log_loss":
            return -0.5 * score(fits, data, family, "deviance")
        assert isinstance(data, InMemory)
        rows, model = data.rows.subset(np.flatnonzero(data.rows.weights)), LogisticRegression()
        # Named scorers such as "f1" take the label 1 to be the positive one.
        is_named = isinstance(self.scoring, str)
        model.classes_ = np.arange(len(self.classes_)) if is_named else self.classes_
        labels, scorer = model.classes_[rows.y.astype(np.intp)], self._scorer()
        extra = {} if (rows.weights == 1).all() else {"sample_weight": rows.weights}
        scores = []
        for coefs in path:
            model.coef_, model.intercept_ = coefs[:, :-1], coefs[:, -1]
            scores.append(scorer(model, rows.X.source, labels, **extra))
        return scores

    def _choose(self, scores: Array) -> tuple[int, int]:
        """The mix, and the place among ascending Cs."""
        errors = -scores.T
        best, mix = divmod(first_least(errors.mean(axis=2).ravel()), errors.shape[1])
        if isinstance(self.Cs, Integral) and 0 < best == len(errors) - 1:
            warn(
                f"the best score is at the grid's largest C, {self.Cs_[-1]:g}, so a weaker penalty "
                "may do better: give Cs, or use standardize=True"
            )
        return mix, choose(errors[:, mix], self.rule)

    def _average_best(self, scores: Array, paths: Array, path: Path, weight: float) -> None:
        places = [first_least(-fold.T.ravel()) for fold in scores]
        best, mix = np.divmod(places, scores.shape[1])
        mean = paths[np.arange(len(paths)), mix, best].mean(axis=0)
        self.coef_, self.intercept_ = mean[:, :-1], mean[:, -1]
        self.C_ = float(np.sort(self.Cs_)[best].mean())
        self.l1_ratio_ = float(self.l1_ratios_[mix].mean())
        self._describe(path.family, 1 / (self.C_ * weight), self.l1_ratio_, path.rows)
