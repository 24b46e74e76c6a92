"""A report's parts and sections as a Word document, with styles, numbered captions and links."""

import io
import math
import zipfile
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import docx
from docx.document import Document
from docx.enum.section import WD_ORIENT, WD_SECTION
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.shared import Pt, RGBColor
from docx.text.paragraph import Paragraph

from polyarm.files import ZIP_MARK
from polyarm.findings import Finding
from polyarm.rendering.pages import Page, Part, Table, capped, tables_of, undrawn
from polyarm.rendering.sections import Drawing, Section
from polyarm.rendering.word.markup import bookmark, plain, write, write_field, write_link
from polyarm.rendering.word.pictures import strips
from polyarm.rendering.word.tables import CELL_STYLE, TYPE, add_table, type_size
from polyarm.version import __version__

_SHORT, _LONG, _MARGIN, _CAPTION = 595.3, 841.9, 56.7, 45.0  # A4 with margins of 2 cm, in points
_HEADINGS, _LINE, _CHARACTERS_A_LINE = 70.0, 15.0, 95  # the first two in points
_SIDEWAYS_BELOW = 7.0  # the size of type from which a table turns its page
_NOTE, _CODE = "Table Note", "Code"
_COLOURS = {"serious": "A11D12", "caution": "8A5A00", "note": "555555"}


def _blank() -> Document:
    document = docx.Document()
    usual = document.styles["Normal"]
    usual.font.name = "Calibri"
    usual.font.size = Pt(10.5)
    usual.paragraph_format.space_after = Pt(6)
    document.styles["Caption"].paragraph_format.keep_with_next = True
    document.styles["Caption"].paragraph_format.space_before = Pt(8)
    document.styles["Caption"].paragraph_format.space_after = Pt(3)
    for name, size, space in ((CELL_STYLE, TYPE, 1), (_NOTE, 9, 4), (_CODE, 9, 4)):
        style = document.styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH)
        style.base_style = usual
        style.font.size = Pt(size)
        style.paragraph_format.space_before = style.paragraph_format.space_after = Pt(space)
        style.paragraph_format.line_spacing = 1.0
    document.styles[_CODE].font.name = "Consolas"
    sheet = document.sections[0]
    sheet.page_width, sheet.page_height = Pt(_SHORT), Pt(_LONG)
    sheet.left_margin = sheet.right_margin = sheet.top_margin = sheet.bottom_margin = Pt(_MARGIN)
    foot = sheet.footer.paragraphs[0]
    foot.alignment = WD_ALIGN_PARAGRAPH.CENTER
    write(foot, f"Made by polyarm {__version__}. Page ")
    write_field(foot, "PAGE", "1")
    return document


@dataclass
class _Writer:
    page: Page
    progress: Callable[[int, int], None]
    document: Document = field(default_factory=_blank)
    counts: Counter[str] = field(default_factory=Counter)
    is_sideways: bool = False
    _last: Paragraph = field(init=False)

    def _paragraph(self, text: str = "", style: str | None = None) -> Paragraph:
        self._last = self.document.add_paragraph(plain(text), style)
        return self._last

    def _turn(self, *, sideways: bool) -> None:
        if sideways != self.is_sideways:
            sheet = self.document.add_section(WD_SECTION.NEW_PAGE)
            self.is_sideways = sideways
            sheet.orientation = WD_ORIENT.LANDSCAPE if sideways else WD_ORIENT.PORTRAIT
            sheet.page_width, sheet.page_height = map(Pt, (_LONG, _SHORT) if sideways else (_SHORT, _LONG))

    @property
    def _room(self) -> tuple[float, float]:
        width, height = (_LONG, _SHORT) if self.is_sideways else (_SHORT, _LONG)
        return width - 2 * _MARGIN, height - 2 * _MARGIN - _CAPTION

    def _caption(self, kind: str, text: str) -> None:
        self.counts[kind] += 1
        caption = self._paragraph(f"{kind} ", "Caption")
        write_field(caption, f"SEQ {kind} \\* ARABIC", str(self.counts[kind]))
        write(caption, f". {text}")

    def _finding(self, finding: Finding) -> None:
        item = self._paragraph(style="List Bullet")
        target = self.page.targets[finding]
        tag = f"{finding.severity.capitalize()} ({self.page.topics.get(finding.check, finding.check)}). "
        write(item, tag, bold=True).font.color.rgb = RGBColor.from_string(_COLOURS[finding.severity])
        write(item, f"{finding.statement or finding.message} See ")
        write_link(item, target.title, target.anchor)
        write(item, ".")

    def _figure(self, drawing: Drawing, lead: float) -> None:
        """`lead` is the height of the heading and text that must stay on its page."""
        width, height = self._room
        self._caption("Figure", drawing.title)
        self.progress(self.counts["Figure"], len(self.page.shown_drawings))
        try:
            images = list(strips(drawing, width, max(height - lead, height / 2)))
        except Exception as error:
            self._paragraph(f"This figure could not be drawn. {undrawn(drawing, error)}")
            return
        for content, shown in images:
            picture = self._paragraph().add_run().add_picture(content, width=Pt(shown))
            picture._inline.docPr.set("descr", plain(drawing.title))

    def _table(self, title: str, table: Table) -> None:
        self._caption("Table", f"{title}. Outcome: {table.outcome}" if table.outcome else title)
        add_table(self.document, table, self._room[0])

    def _section(self, section: Section) -> None:
        tables = tables_of(section)
        self._turn(sideways=any(type_size(table, _SHORT - 2 * _MARGIN) < _SIDEWAYS_BELOW for table in tables))
        if section.title and section.place != "first":
            self._paragraph(section.title, "Heading 2")
        if section.anchor:
            bookmark(self._last, section.anchor)
        for text in section.above:
            self._paragraph(text).paragraph_format.keep_with_next = bool(tables or section.figures) or None
        for finding in section.findings:
            self._finding(finding)
        if section.code:
            self._paragraph(section.code.strip(), _CODE)
        for name, text in section.tasks:
            item = self._paragraph(style="List Bullet")
            write(item, f"To complete: {name}. ", bold=True)
            write(item, text)
        lines = sum(math.ceil(len(text) / _CHARACTERS_A_LINE) + 0.5 for text in section.above)
        for k, drawing in enumerate(section.figures):
            self._figure(drawing, 0 if k else _HEADINGS + _LINE * lines)
        for table in tables:
            self._table(section.title, table)
        for text in section.footnotes:
            self._paragraph(text, _NOTE)

    def part(self, part: Part) -> None:
        self._turn(sideways=False)
        self._paragraph(part.title, "Heading 1")
        for text in self.page.verdict if part is self.page.parts[0] else ():
            self._paragraph(text, "List Bullet")
        for section in part.sections:
            self._section(capped(section))


def as_word(page: Page, progress: Callable[[int, int], None]) -> bytes:
    """`progress` is told of the figures drawn, and of how many there are."""
    writer = _Writer(page, progress)
    about = writer.document.core_properties
    about.title = plain(page.title)[:255]
    about.author = ""
    about.comments = f"Made by polyarm {__version__}"
    writer.document.add_paragraph(plain(page.title), "Title")
    writer.document.add_paragraph(plain(page.summary))
    for part in page.parts:
        writer.part(part)
    content = io.BytesIO()
    writer.document.save(content)
    with zipfile.ZipFile(content, "a") as archive:
        archive.comment = ZIP_MARK
    return content.getvalue()
