"""How functions on the tokens split into components."""

from grokmetrics.bases._basis import Basis, Role
from grokmetrics.bases._door import BasisLike, as_basis
from grokmetrics.bases._tables import MAX_ORDER

__all__ = ["MAX_ORDER", "Basis", "BasisLike", "Role", "as_basis"]
