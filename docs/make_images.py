"""Redraw `docs/images`: run the manual's pages that show a figure, and photograph the top of the myeloma report.

Run it from the checkout as `python -m docs.make_images`. It needs playwright, and `chromium` on the PATH.
"""

import re
import tempfile
from contextlib import chdir
from pathlib import Path

from PIL import Image

from polyarm.cli.main import main as polyarm
from validation.pages import chromium

DOCS = Path(__file__).resolve().parent


def keep(name: str) -> None:
    """A palette makes the file a third of the size."""
    with Image.open(name) as image:
        image.convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE).save(DOCS / "images" / name, optimize=True)


def draw_page(page: Path) -> None:
    text = page.read_text("utf-8")
    if shown := [name for name in re.findall(r"\(images/([\w.]+)\)", text) if f'savefig("{name}"' in text]:
        exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})
    for name in shown:
        keep(name)


def photograph_report() -> None:
    polyarm(["report", "myeloma.toml"])
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 940, "height": 900}, device_scale_factor=1.5)
        page.goto(Path("myeloma.html").resolve().as_uri())
        bottom = page.evaluate("document.getElementById('verdict').getBoundingClientRect().bottom")
        page.screenshot(path="report.png", full_page=True, clip={"x": 0, "y": 0, "width": 940, "height": bottom + 10})
    keep("report.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for example in ("myeloma", "smoking", "multiarm", "three_arm"):
            polyarm(["example", example])
        for path in sorted(DOCS.glob("*.md")):
            draw_page(path)
        photograph_report()
