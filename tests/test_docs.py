"""The examples of the README and the manual run, and print what they say."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# These pages' examples need the reader's own files or a cluster, or write a whole report.
SKETCHES = {"command-line.md", "datasets.md", "formats.md", "performance.md"}


def examples_of(page):
    return re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if examples_of(page) and page.name not in SKETCHES
]


def run(example, names, capsys):
    """Run each statement, and hold a `print` to the comment that ends it."""
    lines = example.splitlines()
    for statement in ast.parse(example).body:
        exec(compile(ast.Module([statement], []), "example", "exec"), names)
        printed = capsys.readouterr().out.strip()
        rest = lines[statement.end_lineno - 1].encode()[statement.end_col_offset :]
        claim = rest.decode().partition("# ")[2]
        if claim and lines[statement.lineno - 1].startswith("print("):
            assert printed == claim


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, capsys, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    examples, names = examples_of(page), {}
    if any("fetch_" in example for example in examples):
        request.getfixturevalue("public_data")
    for example in examples:
        run(example, names, capsys)


def test_a_false_claim_fails_however_many_lines_its_print_takes(capsys):
    run("print(\n    1 + 1\n)  # 2", {}, capsys)
    with pytest.raises(AssertionError):
        run("print(\n    1 + 1\n)  # 3", {}, capsys)
