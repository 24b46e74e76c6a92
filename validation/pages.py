"""Open reports in headless Chromium, and check their links, their fit to a phone and their breaks on paper.

`python -m validation.pages [NAME ...] [--keep FOLDER]` needs playwright, and `chromium` on the PATH. With `--keep` the
folder gets each report, a screenshot of every part on a desktop and a phone, and the report as printed.
"""

import argparse
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

from playwright.sync_api import Browser, Page, sync_playwright

import polyarm as pa
from polyarm.cli.main import main as polyarm
from validation import cases

SCREENS = {"desktop": (1100, 900), "phone": (390, 844)}
_EXAMPLES = Path(str(files("polyarm.examples")))
_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
_TOO_WIDE = "document.documentElement.scrollWidth - document.documentElement.clientWidth"
_CLIPPED = "[...document.querySelectorAll('.scroll')].filter(box => box.scrollWidth > box.clientWidth + 1).length"
_UNFOLD = "open => document.querySelectorAll('details').forEach(folded => folded.open = open)"
_PRINTED_WIDTH = 672  # of A4 between the report's margins, in CSS pixels
_PRINTED_HEIGHT = 986
_LEAST_TYPE = 9

# Each script gives a list of faults.
_LINKS = """() => {
  const faults = [], target = link => document.getElementById(link.hash.slice(1));
  for (const link of document.links) if (!target(link)) faults.push(`no target: ${link.hash}`);
  const treatments = new Set([...document.querySelectorAll('section[id*="arms-"]')].flatMap(section => {
    const data = section.querySelector('table');
    if (!data || !section.closest('.appendix')) return [];
    const column = Math.max([...data.tHead.rows[1].cells].findIndex(cell => /^treatment$/i.test(cell.innerText)), 0);
    return [...data.tBodies[0].rows].map(row => row.cells[column].textContent);
  }));
  if (!treatments.size) faults.push('no table of the data');
  const check = (source, names) => {
    const link = source.querySelector('a');
    if (!link) return faults.push(`no link: ${source.textContent}`);
    const lost = names.filter(name => treatments.has(name) && !target(link)?.textContent.includes(name));
    if (lost.length) faults.push(`${link.hash} does not show ${lost}`);
  };
  for (const item of document.querySelectorAll('.findings li')) check(item, JSON.parse(item.dataset.subjects));
  for (const cell of document.querySelectorAll('.grid td.status')) {
    const claim = cell.parentNode.cells[0].textContent;
    check(cell, [...treatments].filter(name => claim.startsWith(name + ' ')));
  }
  return faults;
}"""
_SMALL_TYPE = """least => [...document.images].flatMap(image => {
  const size = image.clientWidth * (image.currentSrc == image.src ? image.dataset.type : image.dataset.narrowType);
  return size >= least - 0.01 ? [] : [`type of ${size.toFixed(1)} px: ${image.alt}`];
})"""
# A number is cut if it takes two lines, leaves its cell, or straddles the edge of what its table shows.
_CUT_NUMBERS = """() => [...document.querySelectorAll('table')].flatMap(table => {
  const edge = table.parentNode.getBoundingClientRect().right, range = document.createRange();
  for (const cell of table.querySelectorAll('td:not(.name)')) {
    const texts = document.createTreeWalker(cell, NodeFilter.SHOW_TEXT), room = cell.getBoundingClientRect();
    while (texts.nextNode()) for (const number of texts.currentNode.data.matchAll(/[−<>]?[\\d.]+%?/g)) {
      range.setStart(texts.currentNode, number.index);
      range.setEnd(texts.currentNode, number.index + number[0].length);
      const box = range.getBoundingClientRect(), lines = new Set([...range.getClientRects()].map(line => line.top));
      if (lines.size > 1 || box.right > room.right + 1 || (box.left < edge - 1 && box.right > edge + 1))
        return [`${number[0]} is cut in ${table.rows[0].innerText}`];
    }
  }
  return [];
})"""
_BREAKS = """height => [...document.querySelectorAll('table')].flatMap(table => {
  const title = table.tHead.rows[0], box = table.parentNode;
  if (box.offsetHeight <= height)
    return getComputedStyle(box).breakInside == 'avoid' ? [] : [`may be split: ${title.innerText}`];
  const style = getComputedStyle(table.tHead);
  const repeats = style.display == 'table-header-group' && style.breakInside == 'avoid' && title.matches('.title');
  return repeats ? [] : [`does not repeat its title: ${title.innerText}`];
})"""


def _example(name: str, *flags: str) -> Callable[[Path], object]:
    return lambda path: polyarm(["report", str(_EXAMPLES / name), "-o", str(path), *flags])


def _case(name: str) -> Callable[[Path], object]:
    def write(path: Path) -> None:
        case = cases.load_cases()[name]
        pa.report(pa.fit(cases.network_of(case), cases.model_of(case)), path)

    return write


REPORTS = {
    "myeloma": _example("myeloma.toml"),
    "smoking": _example("smoking.toml"),
    "pairwise": _case("blocker_random"),
    "social_anxiety": _case("social_anxiety_random"),
    "three_arm": _example("three_arm.csv", "--formula", "events ~ arm", "--n", "n", "--better", "higher"),
    "review": _example("review.toml"),
}


@contextmanager
def chromium() -> Iterator[Browser]:
    if not (program := shutil.which("chromium")):
        raise SystemExit("There is no chromium on the PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_QUIET)


def faults(browser: Browser, report: Path, *, photograph: bool = False) -> list[str]:
    found, address = [], report.resolve().as_uri()
    page = browser.new_page()
    page.on("console", lambda message: found.append(f"console: {message.text}"))
    page.on("pageerror", lambda error: found.append(f"error: {error}"))
    page.on("request", lambda asked: asked.url.startswith((address, "data:")) or found.append(f"request: {asked.url}"))
    page.goto(address, wait_until="load")
    found += page.evaluate("[...document.images].filter(img => !img.naturalWidth).map(img => 'broken: ' + img.alt)")
    found += page.locator(".failure").all_inner_texts()
    found += page.evaluate(_LINKS)
    for screen, (width, height) in SCREENS.items():
        page.set_viewport_size({"width": width, "height": height})
        page.evaluate(_UNFOLD, True)
        if excess := page.evaluate(_TOO_WIDE):
            found.append(f"scrolls sideways by {excess} px at {width} px")
        page.evaluate("Promise.allSettled([...document.images].map(image => image.decode()))")
        found += page.evaluate(_SMALL_TYPE, _LEAST_TYPE) + page.evaluate(_CUT_NUMBERS)
        page.evaluate(_UNFOLD, False)
        for part in page.locator("header, main > section").all() if photograph else ():
            part.screenshot(path=report.with_name(f"{report.stem}_{screen}_{part.get_attribute('id') or 'head'}.png"))
    page.emulate_media(media="print")
    page.set_viewport_size({"width": _PRINTED_WIDTH, "height": 900})
    if clipped := page.evaluate(_CLIPPED):
        found.append(f"{clipped} tables or figures are wider than a printed page")
    found += page.evaluate(_BREAKS, _PRINTED_HEIGHT)
    if photograph:
        page.pdf(path=report.with_suffix(".pdf"), format="A4")
    page.close()
    return found


def _size(page: Page) -> str:
    pages = len(re.findall(rb"/Type /Page\b", page.pdf(format="A4")))
    return f"{len(page.locator('body').inner_text().split()):,} words on {pages} pages"


def length(browser: Browser, report: Path) -> str:
    page = browser.new_page()
    page.goto(report.resolve().as_uri(), wait_until="load")
    whole = _size(page)
    page.evaluate("document.querySelectorAll('.appendix').forEach(part => part.remove())")
    told = f"{_size(page)}, or {whole} with the appendices; {report.stat().st_size / 1e6:.1f} MB"
    page.close()
    return told


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"Of {', '.join(REPORTS)}, or reference cases. Default: the former.")
    parser.add_argument("--keep", type=Path, metavar="FOLDER")
    arguments, results = parser.parse_args(), {}
    with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
        folder = arguments.keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        for name in arguments.names or REPORTS:
            REPORTS.get(name, _case(name))(report := folder / f"{name}.html")
            results[name] = (length(browser, report), faults(browser, report, photograph=bool(arguments.keep)))
    for name, (size, found) in results.items():
        print(f"{name} ({size}): {'; '.join(found) or 'no faults'}")
    return int(any(found for _, found in results.values()))


if __name__ == "__main__":
    sys.exit(main())
