"""The one rule for whether stored work belongs to this experiment.

An experiment is whatever pickle would save of it, with your own functions and classes taken by
their source text and the variables that they read. Stored work belongs to it if every part is the
same. Installed libraries count by name alone, and so do the objects that they hold under a name.
"""

from grokmetrics.identity._description import Description, differences, refusal, without_text
from grokmetrics.identity._digest import digest, is_inert, reaches
from grokmetrics.identity._ownership import InstalledNames, is_users
from grokmetrics.identity._torch_settings import set_torch_settings, torch_settings

__all__ = [
    "Description",
    "InstalledNames",
    "differences",
    "digest",
    "is_inert",
    "is_users",
    "reaches",
    "refusal",
    "set_torch_settings",
    "torch_settings",
    "without_text",
]
