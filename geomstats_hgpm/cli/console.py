"""What the commands print: results to standard output, all else to standard error."""

import re
import sys

from geomstats_hgpm.cli.parser import PROGRAM, option_names

_LIST = re.compile(r"(?<![\w'\"/-])([a-z_]+)=\[([^\[\]]*)\]")
_KEYWORD = re.compile(r"(?<![\w'\"/-])([a-z][a-z_0-9]*)=(True|False|(?=[-'\w\[]))?")


def show_result(result: object) -> None:
    """Print a result, even to a console that cannot show all its letters."""
    encoding = sys.stdout.encoding or "utf-8"
    print(str(result).encode(encoding, "replace").decode(encoding), flush=True)


def show_progress(text: str) -> None:
    """Say what is being done."""
    print(text, file=sys.stderr, flush=True)


def show_warning(message: Warning | str, *_: object, **__: object) -> None:
    """Print a warning as one line, without its place in the code."""
    print(f"{PROGRAM}: warning: {_in_options(str(message))}", file=sys.stderr)


def show_error(error: Exception) -> None:
    """Print an error as one line."""
    print(f"{PROGRAM}: error: {_in_options(str(error))}", file=sys.stderr)


def _in_options(text: str) -> str:
    """Flatten a message of the library, and spell its keywords as options."""
    options = option_names()

    def as_option(match: re.Match[str]) -> str:
        keyword, value = f"no_{match[1]}" if match[2] == "False" else match[1], match[2]
        return (
            options[keyword] + " " * (value == "") if keyword in options else match[0]
        )

    def as_words(match: re.Match[str]) -> str:
        if match[1] not in options:
            return match[0]
        return " ".join([options[match[1]], *filter(None, match[2].split(", "))])

    text = re.sub(r"LogisticSpace\((low=\w+), (high=\w+)\)", r"\1 \2", text)
    text = _LIST.sub(as_words, text)
    text = _KEYWORD.sub(as_option, re.sub(r"^X (?=has |holds )", "The table ", text))
    return " ".join(text.split())
