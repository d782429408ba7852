import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import outfold
from outfold.stacking.graph import LABEL_FREE
from outfold.tables.profile import Profile

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


def code_of(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))


def run_apart(code, _):
    """MLflow changes the process's logging. It must log to this folder, and report to nobody."""
    settings = {"MLFLOW_TRACKING_URI": Path("runs").resolve().as_uri(), "DO_NOT_TRACK": "true"}
    settings |= {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_ALLOW_FILE_STORE": "true"}
    subprocess.run([sys.executable, "-c", code], env=os.environ | settings, check=True)


@pytest.mark.parametrize("page", list(filter(code_of, PAGES)), ids=lambda page: page.name)
def test_the_pages_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    listed = set(LABEL_FREE)
    try:
        (run_apart if "import mlflow" in code_of(page) else exec)(code_of(page), {})
    finally:
        LABEL_FREE.intersection_update(listed)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_pages_links_lead_somewhere(page):
    links = re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("public", [*(getattr(outfold, name) for name in outfold.__all__), Profile])
def test_each_public_name_has_an_example_that_holds(public, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(public.__doc__, {}, public.__name__, None, 0)
    failed, tried = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example)
    assert tried
    assert not failed


def test_the_reference_lists_every_public_name():
    listed = re.findall(r"::: outfold\.(\w+)\n", (ROOT / "docs/api.md").read_text())
    assert sorted(listed) == sorted(outfold.__all__)
