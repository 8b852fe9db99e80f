"""How functions on the tokens split into components."""

from grokmetrics.bases._basis import Basis, Role
from grokmetrics.bases._short_forms import BasisLike, as_basis, basis_of_rows, stored_axis
from grokmetrics.bases._tables import MAX_CYCLIC_ORDER, MAX_ORDER

__all__ = [
    "MAX_CYCLIC_ORDER",
    "MAX_ORDER",
    "Basis",
    "BasisLike",
    "Role",
    "as_basis",
    "basis_of_rows",
    "stored_axis",
]
