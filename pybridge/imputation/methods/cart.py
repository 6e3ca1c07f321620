"""Classification and regression trees (Burgette and Reiter, 2010), on scikit-learn."""

from __future__ import annotations

import numpy as np

from pybridge.errors import PybridgeError
from pybridge.imputation.engine.visit import Visit
from pybridge.imputation.methods.method import Method
from pybridge.numerics.linalg import Array

_LEAF = 5


def cart(visit: Visit) -> Array:
    """A donor from the recipient's leaf. A bootstrap sample stands in for drawn parameters."""
    try:
        from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
    except ImportError:
        raise PybridgeError(
            "The cart method needs scikit-learn: install the `trees` extra."
        ) from None
    allowed = np.flatnonzero((visit.bounds[0] <= visit.y) & (visit.y <= visit.bounds[1]))
    continuous = visit.step.column.kind == "continuous"
    kind = DecisionTreeRegressor if continuous else DecisionTreeClassifier
    y = visit.y
    response = (
        (y - y.mean()) / (y.std() or 1) if continuous else np.searchsorted(visit.step.support, y)
    )
    imputed = []
    for known, unknown, random in zip(
        visit.x_observed, visit.x_missing, visit.random.generators, strict=True
    ):
        sample = random.choice(allowed, len(allowed))
        rows, copies = np.unique(sample, return_counts=True)
        tree = kind(min_samples_leaf=_LEAF, random_state=int(random.integers(2**31)))
        tree.fit(known.T[rows], response[rows], sample_weight=copies)
        leaves, wanted = tree.apply(known.T[sample]), tree.apply(unknown.T)
        order = np.argsort(leaves, kind="stable")
        first, stop = (np.searchsorted(leaves[order], wanted + step) for step in (0, 1))
        imputed.append(y[sample[order[random.integers(first, stop)]]])
    return np.array(imputed)


CART = Method(
    "cart",
    cart,
    "classification and regression trees",
    ("continuous", "binary", "nominal", "ordinal"),
    from_donors=True,
    in_r="cart",
    in_mice=True,
)
