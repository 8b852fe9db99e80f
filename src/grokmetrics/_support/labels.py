"""Short names for things that are shown side by side."""

import re
from collections.abc import Iterable
from itertools import takewhile

_LONG_DECIMAL = re.compile(r"(?<![\d.])\d+\.\d{8,}(e[-+]?\d+)?(?!\d)")
# A word, with the value that follows it: "weight_decay=0.1, ", "lr_3e-4_", "logs/" or ".csv".
_WORD = re.compile(
    r"[^/\\ =]*=[(\[{].*?[)\]}](?:, (?=\w+=)|$)"  # a setting whose value is in brackets
    r"|[^/\\ =]*=[^/\\ ]*?(?:[/\\ ]|(?=\.[a-z]+$)|$)"  # any other with "="
    r"|.+?(?:[/\\]|[_ ](?!-?\d)|(?=\.[a-z]+$)|$)"
)
_SHORT_ENOUGH = 24


def legible(values: Iterable[object]) -> list[str]:
    """As text, with long decimals cut to the fewest digits, from three, that keep them apart."""
    texts = list(map(str, values))
    for digits in range(3, 16):
        rounded = [_rounded(text, digits) for text in texts]
        if len(set(rounded)) == len(set(texts)):
            return rounded
    return texts


def shortened(names: Iterable[str]) -> list[str]:
    """Legible, and without the words that all of them start or end with."""
    names = legible(names)
    if len(names) < 2 or max(map(len, names)) <= _SHORT_ENOUGH:
        return names
    words = [_WORD.findall(name) for name in names]
    head = _shared_length(words)
    tail = _shared_length([each[head:][::-1] for each in words])
    short = ["".join(each[head : len(each) - tail]).strip("/\\_ ,") for each in words]
    return short if all(short) else names


def _rounded(text: str, digits: int) -> str:
    """Only what arithmetic leaves behind is cut. Nobody types eight decimals."""

    def shorter(number: re.Match[str]) -> str:
        value = float(number[0])
        return repr(float(f"{value:.{digits + len(str(int(abs(value)))) - 1}g}"))

    return _LONG_DECIMAL.sub(shorter, text)


def _shared_length(lists: list[list[str]]) -> int:
    return len(list(takewhile(lambda column: len(set(column)) == 1, zip(*lists, strict=False))))
