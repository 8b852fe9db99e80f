"""The one rule for whether stored work belongs to this experiment.

An experiment is whatever pickle would save of it, with your own functions and classes taken by
their source text and the variables that they read. Stored work belongs to it if every part is the
same. Installed libraries count by name alone.
"""

from grokmetrics.identity._code import is_users
from grokmetrics.identity._description import Description, differences, refusal
from grokmetrics.identity._digest import digest, is_inert
from grokmetrics.identity._torch_settings import TORCH_SETTINGS

__all__ = [
    "TORCH_SETTINGS",
    "Description",
    "differences",
    "digest",
    "is_inert",
    "is_users",
    "refusal",
]
