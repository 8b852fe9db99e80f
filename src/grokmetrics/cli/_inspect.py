"""`grokmetrics inspect`."""

import argparse
import math
from pathlib import Path
from typing import Any

from torch import Tensor

from grokmetrics import measures
from grokmetrics._support.weights_file import read_weights
from grokmetrics.bases import Basis
from grokmetrics.diagnosis.internal import ranked_tables
from grokmetrics.measures.internal import is_buffer
from grokmetrics.tasks import group_task

Part = tuple[dict[str, Any], list[str]]  # data, and lines of text

HELP = "norms and spectrum of a checkpoint"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", type=Path, help="a torch or safetensors file, or a folder")
    parser.add_argument("--table", help="the embedding's name; without it, the matrices are ranked")
    parser.add_argument("--modulus", type=int, help="the number of residues")
    parser.add_argument("--axis", type=int, help="the axis that runs over tokens")
    parser.add_argument("--offset", type=int, help="the index of residue 0")
    parser.add_argument("--basis", choices=["plain", "log"], default="plain")
    parser.add_argument("--group", help="the task's group, such as S5, in place of --modulus")
    parser.add_argument("-k", type=int, default=5, help="the waves in the share (default: 5)")
    parser.add_argument("--key", help="where the checkpoint holds its state dict")


def run(options: argparse.Namespace) -> tuple[dict[str, Any], str]:
    weights = read_weights(options.checkpoint, options.key)
    basis = None if options.group is None else group_task(options.group).basis
    modulus = options.modulus if basis is None else basis.size
    data, lines = _norms(weights)
    if options.table is None:
        more_data, more_lines = _ranking(weights, modulus, basis)
    elif modulus is None:
        raise ValueError("--table needs --modulus, the number of residues, or --group.")
    else:
        layout = {"axis": options.axis, "offset": options.offset, "basis": basis or options.basis}
        table = measures.EmbeddingTable(options.table, modulus, **layout)
        more_data, more_lines = _spectrum(
            options.table, next(table.stream(weights)), table.basis, options.k
        )
    return data | more_data, "\n".join([*lines, "", *more_lines])


def _norms(weights: dict[str, Tensor]) -> Part:
    norms = measures.parameter_norms(weights)
    total, width = math.hypot(*norms.values()), max(map(len, norms), default=0)
    buffers = [name for name, weight in weights.items() if is_buffer(name, weight)]
    lines = [f"Norm {total:.6g}, over these tensors:"]
    lines += [f"  {name:{width}}  {norm:10.4f}" for name, norm in norms.items()]
    if buffers:
        lines.append(f"Left out as buffers: {', '.join(buffers)}")
    return {"weight_norm": total, "norms": norms, "buffers": buffers}, lines


def _ranking(weights: dict[str, Tensor], modulus: int | None, basis: Basis | None) -> Part:
    ranking = ranked_tables(weights, modulus, basis)
    width = max((len(each.name) for each in ranking), default=0)
    lines = [
        f"  {each.name:{width}}  {each.concentration:.2f}, chance {each.chance:.2f}  (axis "
        f"{each.axis}, {each.modulus} tokens from row {each.offset}, {each.basis} basis)"
        for each in ranking[:10]
    ]
    title = "Matrices, by concentration above chance. For a spectrum, add --table NAME:"
    return {"ranking": [each._asdict() for each in ranking]}, [title, *(lines or ["  none"])]


def _spectrum(name: str, matrix: Tensor, basis: Basis, k: int) -> Part:
    if k >= len(basis.components):  # the share of them all could only be 1
        k = max(len(basis.components) // 2, 1)
    power = measures.fourier_power(matrix, basis=basis)[: basis.components.stop]
    top = measures.top_frequencies(matrix, k, basis=basis)
    share = measures.wave_share(matrix, k, basis=basis)
    chance = measures.chance_wave_share(len(matrix), matrix.shape[1], k, basis=basis)
    data = {"table": name, "wave_share": share, "chance_wave_share": chance}
    title = (
        f"{name}: the top {k} {basis.noun(2)}, {', '.join(map(str, top))}, hold {share:.3f} of the "
        f"power; chance gives {chance:.3f}."
    )
    shares = (power[1:] / power[1:].sum()).nan_to_num()
    bars = (40 * shares / shares.max()).nan_to_num().round().int().tolist()
    lines = [f"  {f:4}  {shares[f - 1]:.3f}  {'#' * bar}".rstrip() for f, bar in enumerate(bars, 1)]
    return data | {"top_frequencies": top, "fourier_power": power.tolist()}, [title, *lines]
