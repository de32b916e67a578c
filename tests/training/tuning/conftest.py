"""Searches whose packs all have one shape, since each new shape takes a second to compile."""

import pytest

from neurotab.training.tuning import proposals


@pytest.fixture(scope="module")
def one_shape():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(proposals, "_OLD_SHAPE_EVERY", 1)
        yield
