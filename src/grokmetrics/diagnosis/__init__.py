"""Examining a model: what has it learned, and where?"""

from grokmetrics.diagnosis._diagnose import diagnose
from grokmetrics.diagnosis._findings import Ablation, Attention, Diagnosis

__all__ = ["Ablation", "Attention", "Diagnosis", "diagnose"]
