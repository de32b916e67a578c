"""neurotab's models as scikit-learn estimators. `docs/python.md` shows how to use them."""

from neurotab.base.extras import require_extra

require_extra("sklearn", "neurotab.sklearn")

from neurotab.interfaces.sklearn import (  # noqa: E402
    EXPECTED_FAILED_CHECKS,
    NeurotabClassifier,
    NeurotabRegressor,
)

__all__ = ["EXPECTED_FAILED_CHECKS", "NeurotabClassifier", "NeurotabRegressor"]
