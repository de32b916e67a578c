"""Whether a model still scores as it did in training, and its intervals hold as often."""

import math
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np

from neurotab.analysis.compare import FEWEST_ROWS
from neurotab.analysis.ranges import ErrorModel
from neurotab.base.arrays import Floats, Ints
from neurotab.metrics import Evaluation, Score
from neurotab.metrics.confidence import Sample, fraction_score, student_quantile

# The `source` of a model's scores if it kept no rows back, as an estimator with a recipe does.
TRAINING_ROWS = "the training rows themselves"

# Each is judged on its own: a loss misses a worse ranking when the outcome also gets rarer, and
# a few large errors can leave the RMSE too uncertain to show anything.
_HELD = ("log_loss", "auc", "rmse", "mae")
_WIDER = 2.5758 / 1.96  # from 95% to 99%, as a job judges several scores month after month
_TRIFLE = 0.02  # of the loss, or of what an AUC or a coverage leaves short of 1


@dataclass(frozen=True, kw_only=True)
class Coverage:
    """How often the truth fell inside the prediction intervals."""

    level: float  # what was asked for
    share: float
    low: float  # the 95% confidence interval of `share`
    high: float
    below: float  # the share of rows whose truth fell under the lower end
    above: float
    width: float  # on average

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return asdict(self)


def measure_coverage(
    level: float, truth: Floats, ends: Floats, weights: Floats | None, groups: Ints | None
) -> Coverage:
    """`ends` is (row, 2): each interval's lower and upper end."""
    sample, (lower, upper) = Sample.of(len(truth), weights, groups), ends.T
    inside = sample.mean((lower <= truth) & (truth <= upper))
    units = sample.effective_units(np.ones(len(truth), bool))
    score = fraction_score(sample, inside, units=units, baseline=level)
    return Coverage(
        level=level,
        share=score.value,
        low=score.low,
        high=score.high,
        below=sample.mean(truth < lower).value,
        above=sample.mean(truth > upper).value,
        width=sample.mean(upper - lower).value,
    )


@dataclass(frozen=True, kw_only=True)
class Check:
    """One score, then and now. The interval is a 99% one for `now` less `trained`."""

    metric: str
    trained: float
    now: float
    low: float
    high: float
    has_fallen: bool


@dataclass(frozen=True, kw_only=True)
class Hold:
    """The model against its own scores from training."""

    checks: tuple[Check, ...]  # none if the rows are too few
    source: str  # the rows behind training's scores, as a phrase

    @property
    def has_fallen(self) -> bool:
        """Whether a scheduled job should act."""
        return any(check.has_fallen for check in self.checks)

    @property
    def verdict(self) -> Literal["fallen", "holds", "cannot tell"]:
        """It `holds` unless a fall is clear."""
        return "fallen" if self.has_fallen else "holds" if self.checks else "cannot tell"

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        checks = list(map(asdict, self.checks))
        facts = {"has_fallen": self.has_fallen, "source": self.source, "checks": checks}
        return {"verdict": self.verdict, **facts}


def hold_to(
    trained: Evaluation,
    now: Evaluation,
    coverage: Coverage | None = None,
    errors: ErrorModel | None = None,
) -> Hold:
    """Judge new scores. The intervals behind `coverage` were fitted to `errors`."""
    checks = [
        _check(name, trained.metrics[name], now.metrics[name])
        for name in _HELD
        if name in trained.metrics and name in now.metrics
    ]
    if coverage and errors:
        level, calibrated = coverage.level, errors.rows
        margin = student_quantile(calibrated) * math.sqrt(level * (1 - level) / calibrated)
        promised = Score(level, level - margin, level + margin, level)
        found = Score(coverage.share, coverage.low, coverage.high, level)
        checks.append(_check("coverage", promised, found))
    return Hold(checks=tuple(checks) if now.rows >= FEWEST_ROWS else (), source=trained.source)


def _check(metric: str, trained: Score, now: Score) -> Check:
    """The two sets of rows are independent, so margins add as squares (Zou and Donner 2008)."""
    change = now.value - trained.value
    low = change - _WIDER * math.hypot(now.value - now.low, trained.high - trained.value)
    high = change + _WIDER * math.hypot(now.high - now.value, trained.value - trained.low)
    if metric in ("auc", "coverage"):
        has_fallen = high < 0 and -change > _TRIFLE * (1 - trained.value)
    else:
        has_fallen = low > 0 and change > _TRIFLE * trained.value
    return Check(
        metric=metric,
        trained=trained.value,
        now=now.value,
        low=low,
        high=high,
        has_fallen=bool(has_fallen),
    )
