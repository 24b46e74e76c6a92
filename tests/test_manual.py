import re
import runpy
import shlex
from pathlib import Path

import pytest

import polyarm as pa
from polyarm.cli.main import main
from polyarm.examples import EXAMPLES, write_example
from polyarm.results.fitted import Fitted

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in EXAMPLES:
        write_example(name, tmp_path)
    return tmp_path


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_the_python_of_a_page_runs(page, folder):
    namespace = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), namespace)


def test_the_readmes_first_command_ends_in_the_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    steps = blocks(ROOT / "README.md", "sh")[0].strip().split(" && ")
    assert [main(shlex.split(step)[1:]) for step in steps if step.startswith(".venv/bin/polyarm")] == [0, 0]
    assert "PomBorDex" in (tmp_path / "myeloma.html").read_text("utf-8")


def test_the_commands_of_the_quick_start_run(folder):
    for line in blocks(ROOT / "docs" / "quickstart.md", "sh")[0].splitlines():
        assert main(shlex.split(line, comments=True)[1:]) == 0


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?m)^    .*", "", page.read_text("utf-8"))  # an equation may hold H[j](t)
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_options_page_is_current():
    script = runpy.run_path(str(ROOT / "docs" / "make_options.py"))
    assert script["PAGE"].read_text("utf-8") == script["page"]()


def test_the_api_page_has_every_public_name_and_every_method_of_a_fit():
    text = (ROOT / "docs" / "api.md").read_text("utf-8")
    methods = [name for name, value in vars(Fitted).items() if callable(value) and not name.startswith("_")]
    methods.remove("with_draws")  # for the checks
    assert all(getattr(pa, name) for name in pa.__all__)
    assert [name for name in [*pa.__all__, *methods] if not re.search(rf"[`.]{name}\b", text)] == []
