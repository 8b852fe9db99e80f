"""The `grokmetrics` command."""

import argparse
import json
import math
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NoReturn

from grokmetrics import measures
from grokmetrics._support.weights_file import read_weights
from grokmetrics._version import __version__
from grokmetrics.analysis import Criterion, forecast, grokking_times, stopping_advice
from grokmetrics.diagnosis import ranked_tables
from grokmetrics.history import History, Run, named_runs
from grokmetrics.report import Report
from grokmetrics.sweeps import SweepResults, is_sweep_folder
from grokmetrics.tasks import group_task

Output = tuple[dict[str, Any], str]  # for --json, and for people


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        data, text = options.command(options)
    except (OSError, ValueError, TypeError, KeyError, ImportError) as error:
        message = error.args[0] if isinstance(error, KeyError) else error
        print("grokmetrics:", *_with_flags(str(message)).split(), file=sys.stderr)
        return 1
    # Through a round trip that turns NaN, which JSON lacks, into null.
    strict = json.loads(json.dumps(data), parse_constant=lambda _: None)
    try:
        print(json.dumps(strict, indent=2) if options.json else text, flush=True)
    except BrokenPipeError:  # as under `head`; Python would complain again as it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0


def _with_flags(message: str) -> str:
    """The library's remedies, as this command spells them."""
    for keyword, flag in {
        r"columns=\{'(.*?)': '(.*?)'\}": r"--column '\1=\2'",
        r"percent=True": "--percent",
        r"percent=False": "--no-percent",
        r"(?:,(?= offset))?( )(axis|offset)=": r"\1--\2 ",
    }.items():
        message = re.sub(keyword, flag, message)
    return message


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See {self.prog} --help.\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="grokmetrics", description="Grokking diagnostics.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="{report,inspect}")

    report = commands.add_parser("report", help="findings and an HTML page, from logs or a sweep")
    report.set_defaults(command=_report)
    report.add_argument("paths", nargs="+", type=Path, help="log files, or sweep folders")
    report.add_argument("-o", "--output", default="report.html", help="default: report.html")
    report.add_argument("--title", default="Grokking report")
    report.add_argument("--budget", type=int, help="the last step that you would pay for")
    report.add_argument("--threshold", type=float, help="the test score that counts as generalized")
    report.add_argument("--test", metavar="COLUMN", help="your own column for the test score")
    report.add_argument(
        "--column", action="append", default=[], metavar="OLD=NEW", help="rename a log's column"
    )
    report.add_argument(
        "--percent",
        action=argparse.BooleanOptionalAction,
        help="whether accuracies are in percent, where a log leaves that unclear",
    )

    inspect = commands.add_parser("inspect", help="norms and spectrum of a checkpoint")
    inspect.set_defaults(command=_inspect)
    inspect.add_argument("checkpoint", type=Path, help="a torch or safetensors file, or a folder")
    inspect.add_argument(
        "--table", help="the embedding's name; without it, the matrices are ranked"
    )
    inspect.add_argument("--modulus", type=int, help="the number of residues")
    inspect.add_argument("--axis", type=int, help="the axis that runs over tokens")
    inspect.add_argument("--offset", type=int, help="the index of residue 0")
    inspect.add_argument("--basis", choices=["plain", "log"], default="plain")
    inspect.add_argument("--group", help="the task's group, such as S5, in place of --modulus")
    inspect.add_argument("-k", type=int, default=5, help="the waves in the share (default: 5)")
    inspect.add_argument("--key", help="where the checkpoint holds its state dict")

    for command in (report, inspect):
        command.add_argument("--json", action="store_true", help="print JSON")
    return parser


def _report(options: argparse.Namespace) -> Output:
    for rename in options.column:
        if "=" not in rename:
            raise ValueError(
                f"--column is {rename!r}. Pass OLD=NEW, such as val_acc=test_accuracy."
            )
    columns = dict(rename.rsplit("=", 1) for rename in options.column)
    runs: dict[str, Run] = {}
    for path in options.paths:
        if is_sweep_folder(path):
            results = SweepResults.load(path)
            runs |= named_runs({path: results} if len(options.paths) > 1 else results)
        else:
            runs |= named_runs({path: History.load(path, columns=columns, percent=options.percent)})
    criterion = Criterion(options.threshold, options.test)
    report = Report(runs, title=options.title, budget=options.budget, criterion=criterion)
    report.save(options.output)
    data = {
        "report": options.output,
        "runs": [
            {
                "name": name,
                "settings": run.settings,
                **_answers(run.history, criterion, options.budget),
                "findings": report.findings[name],
            }
            for name, run in runs.items()
        ],
        "questions": [answer._asdict() for answer in report.answers],
    }
    return data, f"{report}\n\nWrote {options.output}"


def _answers(history: History, criterion: Criterion, budget: int | None) -> dict[str, Any]:
    is_timed = criterion.curves(history)[1] is not None
    return {
        **(asdict(grokking_times(history, criterion=criterion)) if is_timed else {}),
        "forecast": forecast(history, criterion=criterion)._asdict(),
        "advice": stopping_advice(history, budget=budget, criterion=criterion)._asdict(),
    }


def _inspect(options: argparse.Namespace) -> Output:
    weights = read_weights(options.checkpoint, options.key)
    norms = measures.parameter_norms(weights)
    data: dict[str, Any] = {"weight_norm": math.hypot(*norms.values()), "norms": norms}
    width = max(map(len, norms), default=0)
    lines = [f"Norm {data['weight_norm']:.6g}, over these tensors:"]
    lines += [f"  {name:{width}}  {norm:10.4f}" for name, norm in norms.items()]
    data["buffers"] = [name for name, w in weights.items() if measures.is_buffer(name, w)]
    if data["buffers"]:
        lines.append(f"Left out as buffers: {', '.join(data['buffers'])}")

    basis = None if options.group is None else group_task(options.group).basis
    modulus = options.modulus if basis is None else basis.size
    if options.table is None:
        ranking = ranked_tables(weights, modulus, basis)
        data["ranking"] = [each._asdict() for each in ranking]
        shapes = {name: tuple(w.shape) for name, w in weights.items() if w.ndim == 2}
        data["likely_tables"] = _likely_tables(shapes, modulus)
        lines.append("\nMatrices, by concentration above chance. For a spectrum, add --table NAME:")
        lines += [
            f"  {each.name:{width}}  {each.concentration:.2f}, chance {each.chance:.2f}  (axis "
            f"{each.axis}, {each.modulus} tokens, {each.basis} basis)"
            for each in ranking[:10]
        ] or ["  none"]
        return data, "\n".join(lines)

    if modulus is None:
        raise ValueError("--table needs --modulus, the number of residues, or --group.")
    layout = {"axis": options.axis, "offset": options.offset, "basis": basis or options.basis}
    matrix = measures.EmbeddingTable(options.table, modulus, **layout)(weights)
    own: Any = basis or "plain"
    power = measures.fourier_power(matrix, basis=own)
    k = min(options.k, (len(power) - 1) // 2 or 1) if len(power) <= options.k + 1 else options.k
    top = measures.top_frequencies(matrix, k, basis=own)
    share = measures.wave_share(matrix, k, basis=own)
    chance = measures.chance_wave_share(len(matrix), matrix.shape[1], k, basis=own)
    data |= {"table": options.table, "wave_share": share, "chance_wave_share": chance}
    data |= {"top_frequencies": top, "fourier_power": power.tolist()}
    lines.append(
        f"\n{options.table}: the top {k} {'components' if basis else 'frequencies'}, "
        f"{', '.join(map(str, top))}, hold "
        f"{share:.3f} of the power; chance gives {chance:.3f}."
    )
    waves = (power[1:] / power[1:].sum()).nan_to_num()
    bars = (40 * waves / waves.max()).nan_to_num().round().int().tolist()
    lines += [f"  {f:4}  {waves[f - 1]:.3f}  {'#' * bar}".rstrip() for f, bar in enumerate(bars, 1)]
    return data, "\n".join(lines)


def _likely_tables(
    shapes: dict[str, tuple[int, ...]], modulus: int | None
) -> dict[str, tuple[int, ...]]:
    """Matrices named like a token embedding or sized like one, or else every matrix."""
    sizes = () if modulus is None else (modulus, modulus + 1, modulus + 2, 2 * modulus)
    likely = {
        name: shape
        for name, shape in shapes.items()
        if (
            "pos" not in name.lower()
            and any(word in name.lower() for word in ("emb", "wte", "w_e"))
        )
        or any(length in sizes for length in shape)
    }
    return likely or shapes
