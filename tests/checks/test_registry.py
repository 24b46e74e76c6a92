"""A check needs one file and one line of the registry, and Python and the command line give the same findings."""

import json
import pickle
import re
from pathlib import Path

import lxml.html
import pytest
import toy_check
from audited import binary, example, example_audit
from helpers import findings_of
from python_calamine import CalamineWorkbook

import polyarm as pa
from polyarm.api.exports import figure_files, table_files
from polyarm.checks import auditing
from polyarm.cli.main import main
from polyarm.examples import FOLDER

SOURCE = Path(pa.__file__).parent


def test_a_new_check_appears_in_every_medium(monkeypatch, tmp_path):
    monkeypatch.setattr(auditing, "CHECKS", [*auditing.CHECKS, toy_check.CHECK])
    fit = pa.fit(binary("Placebo 5/50, A 9/50", "Placebo 20/150, A 30/150"), pa.Model(effects="common"), draws=500)
    audit = pa.audit(fit)
    assert findings_of(fit, "size.largest")[0].subjects == ("S2",)

    assert re.search(r"Study sizes\n.*S2 +75.0%.*Caution \(size\)", repr(audit), re.DOTALL)

    record = audit.to_dict()
    assert record["sizes"] == [{"study": "S1", "share": 0.25}, {"study": "S2", "share": 0.75}]
    assert "size.largest" in [finding["code"] for finding in record["findings"]]

    page = lxml.html.parse(pa.report(audit, tmp_path / "report.html")).getroot()
    section = page.get_element_by_id("figure-sizes").getparent()
    assert section.find(".//img") is not None
    assert [cell.text_content() for cell in section.iter("td")] == ["S1", "25.0%", "S2", "75.0%"]
    assert "S2 has the most patients" in page.text_content()
    assert "weighing the studies" in page.get_element_by_id("methods").text_content()

    pa.export(audit, tmp_path / "tables.xlsx")
    book = CalamineWorkbook.from_path(str(tmp_path / "tables.xlsx"))
    assert book.get_sheet_by_name("sizes").to_python() == [["study", "share"], ["S1", 0.25], ["S2", 0.75]]
    assert "sizes.csv" in table_files(audited=True)
    assert "sizes.svg" in figure_files("svg", trial=False)


@pytest.mark.parametrize(
    ("flags", "further"), [([], {}), (["--loo", "--threshold", "0.5"], {"loo": True, "threshold": 0.5})]
)
def test_a_fits_dictionary_is_what_the_command_prints(capsys, flags, further):
    assert main(["fit", str(FOLDER / "smoking.toml"), "--effects", "common", "--json", *flags]) == 0
    fit = example("smoking", effects="common")
    assert json.loads(capsys.readouterr().out) == fit.to_dict(**further)
    assert findings_of(fit, "fit.poor_whole")


def test_findings_are_computed_when_first_asked_for(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(auditing, "run_checks", lambda *_: pytest.fail("checked too soon"))
        fit = pa.fit(binary("Placebo 5/50, A 9/50"), pa.Model(effects="common"))
    assert fit.findings is fit.findings


def test_an_audit_can_be_sent_to_another_process():
    audit = example_audit("smoking")
    assert pickle.loads(pickle.dumps(audit)).to_dict() == audit.to_dict()


def test_every_finding_has_a_code_after_its_check():
    source = "\n".join(path.read_text("utf-8") for path in SOURCE.rglob("*.py"))
    codes = re.findall(r'\bFinding\(\s*f?"([^"]*)"', source)
    assert len(codes) > 50
    assert [code for code in codes if "." not in code] == []


def test_no_folder_holds_more_than_fifteen_files():
    folders = [SOURCE, *(path for path in SOURCE.rglob("*") if path.is_dir() and path.name != "__pycache__")]
    assert [folder.name for folder in folders if sum(path.is_file() for path in folder.iterdir()) > 15] == []
