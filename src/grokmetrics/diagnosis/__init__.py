"""Examining a model: what has it learned, and where?"""

from grokmetrics.diagnosis._diagnose import diagnose
from grokmetrics.diagnosis._findings import Ablation, Diagnosis
from grokmetrics.diagnosis._ranking import ranked_tables

__all__ = ["Ablation", "Diagnosis", "diagnose", "ranked_tables"]
