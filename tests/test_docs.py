"""The examples of the README and the manual run, and print what they say."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [
    "README.md",
    "docs/hierarchical-model.md",
    "docs/inference.md",
    "docs/contributing.md",
]


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(page, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(
        r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL
    )
    assert examples
    names = {}
    for example in examples:
        exec(example, names)
        printed = capsys.readouterr().out.splitlines()
        for claim in re.findall(r"^print\(.*\)  # (.*)$", example, re.MULTILINE):
            assert claim in printed
