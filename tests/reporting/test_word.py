import zipfile

import docx
import pandas as pd
import pytest
from docx.enum.style import WD_STYLE_TYPE

import polyarm as pa
from polyarm.cli.main import main
from polyarm.examples import FOLDER
from polyarm.rendering.columns import Cell, Estimate, Label
from polyarm.rendering.pages import Table, capped, tables_of
from polyarm.rendering.word.tables import CELL_STYLE, add_table

pytestmark = pytest.mark.filterwarnings("ignore:Glyph 65535")
NAMES = ["Placebo", '</w:t><w:fldSimple w:instr="X"/>', "=1+1 & {PAGE}\x07\uffff"]


@pytest.fixture(scope="module")
def audit():
    rows = [(f"S{k}", name, 20 + k + 9 * t, 100) for k in range(4) for t, name in enumerate(NAMES)]
    network = pa.read(pd.DataFrame(rows, columns=["study", "treatment", "events", "n"]), better="higher")
    return pa.audit(pa.fit(network), skip=["influence", "prior"])


@pytest.fixture(scope="module")
def path(audit, tmp_path_factory):
    return pa.report(audit, tmp_path_factory.mktemp("word") / "report.docx", title="<b>&")


def test_it_has_every_table_and_figure_of_the_report_with_its_caption(audit, path):
    page, document = audit.document().page(), docx.Document(path)
    tables = [table for part in page.parts for section in part.sections for table in tables_of(capped(section))]
    assert [len(table.rows) for table in document.tables] == [len(table.rows) + 1 for table in tables]
    assert len(document.inline_shapes) == len(page.shown_drawings) > 2
    captions = [paragraph.text for paragraph in document.paragraphs if paragraph.style.name == "Caption"]
    assert len(captions) == len(tables) + len(page.shown_drawings)


def test_its_numbers_are_the_reports(audit, path):
    (section,) = (item for item in audit.sections() if item.title == "Relative effects")
    rows = [[cell.text for cell in row.cells] for table in docx.Document(path).tables for row in table.rows]
    assert section.rows[0][2] in {cell.replace("\u00a0", " ") for row in rows for cell in row}


def test_users_text_stays_text(path):
    document = docx.Document(path)
    assert document.paragraphs[0].text == "<b>&"
    assert NAMES[1] in {cell.text for table in document.tables for row in table.rows for cell in row.cells}
    assert {field.split()[0] for field in document.element.xpath("//w:fldSimple/@w:instr")} == {"SEQ"}


def test_every_link_has_its_bookmark(path):
    body = docx.Document(path).element
    links, marks = body.xpath("//w:hyperlink/@w:anchor"), body.xpath("//w:bookmarkStart/@w:name")
    assert len(marks) == len(set(marks))
    assert links
    assert set(links) <= set(marks)


def test_a_word_file_that_someone_wrote_or_edited_is_kept(path, tmp_path, capsys):
    edited = tmp_path / "manuscript.docx"
    docx.Document(path).save(edited)
    before = edited.read_bytes()
    assert main(["report", str(FOLDER / "smoking.toml"), "-o", str(edited)]) == 2
    assert "someone's writing" in capsys.readouterr().err
    assert edited.read_bytes() == before


def test_its_own_unedited_file_is_replaced(audit, path):
    assert zipfile.is_zipfile(pa.report(audit, path, title="<b>&"))


@pytest.mark.parametrize(("count", "gap"), [(1, " "), (5, "\n")])
def test_in_a_crowded_table_every_interval_goes_under_its_estimate(count, gap):
    cells = [Cell("Stopped for side effects, by twelve weeks"), *[Cell("12.10", "11.43", "12.79")] * count]
    document = docx.Document()
    document.styles.add_style(CELL_STYLE, WD_STYLE_TYPE.PARAGRAPH)
    add_table(document, Table("", [Label("outcome"), *[Estimate()] * count], [("", cells)], "plain"), 480)
    assert {cell.text[5] for cell in document.tables[0].rows[1].cells[1:]} == {gap}
