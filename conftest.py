"""Settings for the tests and the doctests alike."""

import importlib.util
import os
import sys

import pytest
import torch
from hypothesis import settings

os.environ |= {
    "MPLBACKEND": "agg",
    "OMP_NUM_THREADS": "1",
    "MALLOC_MMAP_THRESHOLD_": str(2**25),  # or glibc hands each step's memory back to the system
    "MALLOC_TRIM_THRESHOLD_": str(2**30),
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "WANDB_MODE": "offline",
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_SILENT": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
torch.set_num_threads(1)
settings.register_profile("seeded", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("seeded")

# Collecting doctests imports each module, and these two need their framework.
collect_ignore = [
    f"src/grokmetrics/integrations/{module}.py"
    for module, framework in (("lightning", "lightning"), ("huggingface", "transformers"))
    if importlib.util.find_spec(framework) is None
]
collect_ignore.append("tests/released/study.py")  # a script, which reads its command line


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")


def pytest_itemcollected(item):
    if "page" in getattr(item, "fixturenames", ()):  # a browser's
        item.add_marker("slow")


def pytest_runtest_setup(item):
    is_slow = item.get_closest_marker("slow") or item.get_closest_marker("full_length")
    if is_slow and not item.config.getoption("--slow"):
        pytest.skip("needs --slow")
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    torch.manual_seed(0)


def pytest_runtest_teardown():
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
