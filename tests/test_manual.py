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
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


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


def words(text):
    """Without line breaks or estimates, whose digits differ between machines."""
    return " ".join(re.sub(r"\b\d+(\.\d+)?\b", "#", text).split())


def test_the_readmes_first_command_prints_its_verdict_and_writes_the_report(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    steps = blocks(ROOT / "README.md", "sh")[0].strip().split(" && ")
    assert [main(shlex.split(step)[1:]) for step in steps if step.startswith(".venv/bin/polyarm")] == [0, 0]
    assert "PomBorDex" in (tmp_path / "myeloma.html").read_text("utf-8")

    printed = words(capsys.readouterr().out)
    (excerpt,) = blocks(ROOT / "README.md", "text")
    sentences = re.split(r"\n(?=\S)", excerpt)
    assert [sentence for sentence in sentences if words(sentence) not in printed] == []


@pytest.mark.parametrize("name", ["quickstart.md", "migrating.md"])
def test_the_first_commands_of_a_page_run(name, folder):
    for line in blocks(ROOT / "docs" / name, "sh")[0].splitlines():
        assert main(shlex.split(line, comments=True)[1:]) == 0


def prose(page):
    """Without code or equations, which may hold H[j](t) or a comment that looks like a heading."""
    return re.sub(r"(?ms)^```.*?^```|^    [^\n]*", "", page.read_text("utf-8"))


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(link, page):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)\s]+)", prose(page))
    assert [link for link in links if not leads_somewhere(link, page)] == []


def test_the_options_page_is_current():
    script = runpy.run_path(str(ROOT / "docs" / "make_options.py"))
    assert script["PAGE"].read_text("utf-8") == script["page"]()


def test_the_api_page_has_every_public_name_and_every_method_of_a_fit():
    text = (ROOT / "docs" / "api.md").read_text("utf-8")
    methods = [name for name, value in vars(Fitted).items() if callable(value) and not name.startswith("_")]
    methods.remove("with_draws")  # for the checks
    assert all(getattr(pa, name) for name in pa.__all__)
    assert [name for name in [*pa.__all__, *methods] if not re.search(rf"[`.]{name}\b", text)] == []
