"""Open reports in headless Chromium: no console errors, no network requests, and no sideways scrolling on a phone.

`python -m validation.pages [NAME ...] [--keep FOLDER]` needs playwright, and `chromium` on the PATH. With `--keep` the
folder gets each report, a screenshot of every part on a desktop and a phone, and the report as printed.
"""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

import polyarm as pa
from polyarm.cli.main import main as polyarm
from validation import cases

SCREENS = {"desktop": (1100, 900), "phone": (390, 844)}
_EXAMPLES = Path(str(files("polyarm.examples")))
_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
_TOO_WIDE = "document.documentElement.scrollWidth - document.documentElement.clientWidth"
_CLIPPED = "[...document.querySelectorAll('.scroll')].filter(box => box.scrollWidth > box.clientWidth + 1).length"
_PRINTED_WIDTH = 672  # of A4 between the report's margins, in CSS pixels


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
    for screen, (width, height) in SCREENS.items():
        page.set_viewport_size({"width": width, "height": height})
        if excess := page.evaluate(_TOO_WIDE):
            found.append(f"scrolls sideways by {excess} px at {width} px")
        for part in page.locator("header, main > section").all() if photograph else ():
            part.screenshot(path=report.with_name(f"{report.stem}_{screen}_{part.get_attribute('id') or 'head'}.png"))
    page.emulate_media(media="print")
    page.set_viewport_size({"width": _PRINTED_WIDTH, "height": 900})
    if clipped := page.evaluate(_CLIPPED):
        found.append(f"{clipped} tables or figures are wider than a printed page")
    if photograph:
        page.pdf(path=report.with_suffix(".pdf"), format="A4")
    page.close()
    return found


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
            results[name] = (report.stat().st_size, faults(browser, report, photograph=bool(arguments.keep)))
    for name, (size, found) in results.items():
        print(f"{name} ({size / 1e6:.1f} MB): {'; '.join(found) or 'no faults'}")
    return int(any(found for _, found in results.values()))


if __name__ == "__main__":
    sys.exit(main())
