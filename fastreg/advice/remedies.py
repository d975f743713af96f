"""What to do about each verdict, in the estimator's own arguments, most promising first."""

from numbers import Integral, Real
from typing import Any

from fastreg.advice.evidence import Evidence
from fastreg.advice.probes import LINEAR
from fastreg.advice.task import final_step
from fastreg.advice.wording import figure

# A learning curve that fell by this share over its last step has further to fall.
STILL_FALLING = 0.05


class Remedies:
    """The advice for one estimator."""

    def __init__(self, estimator: Any, evidence: Evidence) -> None:
        self._prefix, model = final_step(estimator)
        self._arguments, self._evidence = model.get_params(deep=False), evidence
        self._classifies = evidence.task.classes is not None
        self._kind = "Classifier" if self._classifies else "Regressor"
        self._is_linear = hasattr(final_step(evidence.whole.fitted[0])[1], "coef_")
        self._is_lasso = "Lasso" in type(model).__name__ or (
            isinstance(mix := self._arguments.get("l1_ratio"), Real) and mix == 1
        )

    def for_verdict(self) -> list[str]:
        """The remedies. A good model needs none, unless it stopped short."""
        by_verdict = {
            "underfit": self._underfit,
            "overfit": self._overfit,
            "no signal": self._no_signal,
            "good": lambda: [] if self._evidence.whole.converged else [self._more_iterations()],
        }
        return [remedy for remedy in by_verdict[self._evidence.verdict]() if remedy]

    def _underfit(self) -> list[str]:
        evidence = self._evidence
        linear, descent = evidence.best(*LINEAR), [self._more_iterations(), self._learning_rate()]
        if evidence.whole.train_loss > 1.5 * evidence.baseline.loss:
            return [self._worse_than_constant(), self._scale(), self._less_penalty()]
        simple = [self._less_penalty(), self._scale()]
        simple = [*simple, *descent] if evidence.whole.converged else [*descent, *simple]
        tuned = self._tuned("Try")
        if not self._tuned_wins():
            richer = self._richer()
            return [*richer, *simple] if richer else [*simple, tuned]
        if evidence.beats(evidence.best(), linear):
            return [*simple, *self._richer(), tuned]
        return [*simple, tuned, *self._richer()]

    def _overfit(self) -> list[str]:
        evidence = self._evidence
        simpler = [self._more_penalty(), self._cross_validate()]
        fewer, more = self._fewer_columns(), self._more_rows()
        if evidence.beats(evidence.best(), evidence.own):
            first = [*simpler, fewer, more]
        else:
            first = [more, *simpler, fewer]
        return [*first, self._early_stopping(), self._dropout(), self._ensemble()]

    def _no_signal(self) -> list[str]:
        return [
            "Check that the rows of X and y line up, and that y is the column you meant.",
            "Add columns that bear on the target: tuning cannot find what these do not hold.",
            f"Get more data: a weak effect can hide in {len(self._evidence.task.y):,} rows.",
            f"Until then, predict a constant with scikit-learn's Dummy{self._kind}.",
        ]

    def _change(self, factor: float, *names: str) -> str:
        """Words that scale the first of these arguments that the estimator has as a number."""
        for name in names:
            value = self._arguments.get(name)
            if isinstance(value, Real) and 0 < float(value) < float("inf"):
                new = float(value) * factor
                counts = name.startswith(("max_", "min_", "n_")) and isinstance(value, Integral)
                shown = f"{max(round(new), 1)}" if counts else f"{new:.3g}"
                verb = "raise" if factor > 1 else "lower"
                return f"{verb} {self._prefix}{name} from {value:g} to {shown}"
        return ""

    def _penalty(self, factor: float) -> str:
        if "ccp_alpha" in self._arguments:  # a model of trees, whose alpha is a quantile
            return ""
        return self._change(factor, "alpha") or self._change(1 / factor, "C")

    def _recommend(self) -> str:
        family = self._evidence.task.family
        return "fastreg.recommend(X, y" + (")" if family == "gaussian" else f", family={family!r})")

    def _less_penalty(self) -> str:
        if change := self._penalty(0.1):
            return f"Use less penalty: {change}, and further while the validation loss falls."
        if self._tunes_itself() and self._tuned_wins():
            return "Use less penalty: add weaker ones to those that the model tries."
        change = self._change(2, "max_depth") or self._change(0.5, "n_neighbors")
        return change and f"Let the model bend more: {change}."

    def _more_penalty(self) -> str:
        if change := self._penalty(10):
            return f"Use more penalty: {change}, and further while the validation loss falls."
        if change := self._change(3, "n_neighbors", "min_samples_leaf"):
            return f"Smooth the model: {change}, and further while the validation loss falls."
        if self._arguments.get("rule") == "min":
            return f"Use more penalty: set {self._prefix}rule='1se'."
        if self._tunes_itself():
            return "Use more penalty: add stronger ones to those that the model tries."
        if self._classifies:
            return "Add a penalty, as in fastreg.LogisticRegression(C=0.1, standardize=True)."
        if self._evidence.task.family == "poisson":
            return "Add a penalty, as in fastreg.PoissonRegressor(alpha=0.1, standardize=True)."
        return "Add a penalty, as in fastreg.Ridge(alpha=10, standardize=True)."

    def _scale(self) -> str:
        if self._prefix or self._arguments.get("standardize") or not self._penalty(1):
            return ""
        how = "standardize=True" if "standardize" in self._arguments else "a StandardScaler"
        return f"Put the columns on one scale with {how}: a penalty silences those in small units."

    def _richer(self) -> list[str]:
        probes = self._evidence.probes
        ways = {
            "polynomial": "add polynomial terms with scikit-learn's PolynomialFeatures "
            "(or fastreg fit --degree)",
            "trees": f"try scikit-learn's HistGradientBoosting{self._kind}",
        }
        if not ways.keys() <= probes.keys():
            return [f"Use a richer model: {ways['polynomial']}."]
        return [
            f"Use a richer model: {ways[key]}. Here {probes[key].name} scores "
            f"{figure(probes[key].loss)}."
            for key in sorted(ways, key=lambda key: probes[key].loss)
            if probes[key].loss < self._evidence.own.loss
        ]

    def _descends(self) -> bool:
        return bool({"lr", "learning_rate", "learning_rate_init"} & self._arguments.keys())

    def _more_iterations(self) -> str:
        if self._evidence.whole.converged and not self._descends():
            return ""
        change = self._change(10, "max_epochs", "max_iter", "n_estimators")
        return change and f"Train for more iterations: {change}."

    def _rate(self, factor: float) -> str:
        return self._change(factor, "lr", "learning_rate_init", "learning_rate", "eta0")

    def _learning_rate(self) -> str:
        return (change := self._rate(10)) and f"Use a higher learning rate: {change}."

    def _worse_than_constant(self) -> str:
        if self._arguments.get("fit_intercept") is False:
            return f"Fit an intercept: set {self._prefix}fit_intercept=True."
        if change := self._rate(0.1):
            return (
                f"Training ends worse than a constant. If it diverges, {change}; if it is slow, "
                "raise that or train for more iterations."
            )
        return f"Training ends worse than a constant: start again from {self._recommend()}."

    def _tuned_wins(self) -> bool:
        """Whether a linear probe with a tuned penalty clearly beats the estimator."""
        return self._evidence.beats(self._evidence.best(*LINEAR), self._evidence.own)

    def _tuned(self, verb: str) -> str:
        linear = self._evidence.best(*LINEAR)
        if linear.loss >= self._evidence.own.loss or linear is self._evidence.baseline:
            return ""
        score = figure(linear.loss)
        return f"{verb} {self._recommend()}: {linear.name} scores {score} on these columns."

    def _cross_validate(self) -> str:
        if self._tunes_itself():
            return self._tuned("Cross-validate other penalties with") if self._tuned_wins() else ""
        return self._tuned("Cross-validate alpha with") or (
            "Cross-validate alpha, or whatever restrains this model, with GridSearchCV."
        )

    def _tunes_itself(self) -> bool:
        return bool({"alphas", "Cs", "param_grid"} & self._arguments.keys())

    def _fewer_columns(self) -> str:
        can_add_l1 = self._is_linear and not self._is_lasso
        how = "an L1 penalty (l1_ratio=1, as in the lasso)" if can_add_l1 else "RFE"
        return (
            f"Use fewer columns: feature selection by {how} or SelectKBest, or PCA. "
            "Put that step in the pipeline, so that it never sees validation rows."
        )

    def _more_rows(self) -> str:
        remedy = "Get more data, or augment what you have with slightly altered copies"
        if len(curve := self._evidence.curve) > 1:
            before, now = curve[-2:]
            if now.validation_loss < (1 - STILL_FALLING) * before.validation_loss:
                return (
                    f"{remedy}: the validation loss fell from {figure(before.validation_loss)} to "
                    f"{figure(now.validation_loss)} between {before.size:,} and {now.size:,} rows."
                )
        return f"{remedy}."

    def _by_descent(self, what: str, name: str, value: object) -> str:
        if name in self._arguments:
            is_on = self._arguments[name] not in (False, 0, "auto")
            return "" if is_on else f"{what}: set {self._prefix}{name}={value}."
        if self._is_linear and self._evidence.task.family != "poisson":
            return f"{what}, with fastreg.GradientDescent{self._kind}({name}={value})."
        return ""

    def _early_stopping(self) -> str:
        return self._by_descent("Use early stopping", "early_stopping", True)

    def _dropout(self) -> str:
        return self._by_descent("Use dropout", "dropout", 0.2)

    def _ensemble(self) -> str:
        if "n_estimators" in self._arguments:
            return ""
        is_least_squares = self._is_linear and self._evidence.task.family == "gaussian"
        name = "fastreg.BaggedElasticNet" if is_least_squares else f"Bagging{self._kind}"
        return f"Average an ensemble of fits to bootstrap samples, with {name}."
