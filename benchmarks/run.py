"""Runs the benchmarks, and prints them as a Markdown table. Keep the machine quiet meanwhile."""

import argparse
import importlib
import platform
import sys
from pathlib import Path

import torch

PARTS = [
    "training",
    "sweeping",
    "tracking",
    "measuring",
    "answers",
    "experiments",
    "scaling",
    "gpu",
]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    sys.path.append(str(Path(__file__).parents[1] / "scripts"))  # for the README's figures
    print(f"torch {torch.__version__}, Python {platform.python_version()}, {platform.machine()}")
    threads = torch.get_num_threads()
    for part in options.only:
        if part == "gpu" and not torch.cuda.is_available():
            continue
        print("\n| Work | Baseline | Ours | Result |\n| --- | --- | --- | --- |")
        torch.set_num_threads(threads if part == "sweeping" else 1)
        importlib.import_module(part).main()
