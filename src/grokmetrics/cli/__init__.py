"""The `grokmetrics` command. Each subcommand returns its data for --json, and its text."""

import argparse
import json
import os
import re
import sys
from collections.abc import Sequence
from typing import NoReturn

from grokmetrics._version import __version__
from grokmetrics.cli import _inspect, _report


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
        r"Pass chance=, an untrained network's value, or lower_is_better=": (
            "Pass --lower-is-better or --no-lower-is-better"
        ),
        r"Criterion\(threshold=(.*?), test='(.*?)'\)": r"--threshold \1 --test \2",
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

    for name, module in {"report": _report, "inspect": _inspect}.items():
        command = commands.add_parser(name, help=module.HELP)
        command.set_defaults(command=module.run)
        module.add_arguments(command)
        command.add_argument("--json", action="store_true", help="print JSON")
    return parser
