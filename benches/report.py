"""Times a long report.html in headless Chromium.

Usage: report.py PROGRAM_OR_REPORT. Given the program, it makes a report by searching far into the
noise. It needs Playwright, and chromium on the PATH.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

SIMULATE = "simulate a.tim --nsamples 262144 --tsamp 0.004 --period 0.7 -q"
SEARCH = (
    "search a.tim --Pmin 0.2 --Pmax 2 --bmin 32 --bmax 35 --smin 2 --max-peaks 20000"
    " --keep-harmonics --fold 50 --backend cpu --out run -q"
)
REPEATS = 9
# Gives the milliseconds from `began` until the frame that follows ACTION has been painted.
TIMED = """async (repeat) => {
    const field = (name) => document.querySelector(`[aria-label="Filter ${name}"]`);
    const press = (key) => dispatchEvent(new KeyboardEvent("keydown", {key}));
    const type = (name, text) => {
        field(name).value = text;
        field(name).dispatchEvent(new Event("input"));
    };
    let began = performance.now();
    ACTION;
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    return performance.now() - began;
}"""
ACTIONS = {
    "step": "press('j')",
    "label": "press('4')",
    "sort": "field('period').previousSibling.click()",
    "filter": "type('period', repeat % 2 ? '>0.4' : '<0.4')",
}


def milliseconds(page: Page, action: str, repeat: int) -> float:
    taken = float(page.evaluate(TIMED.replace("ACTION", action), repeat))
    page.wait_for_timeout(300)
    return taken


def measure(report: Path) -> None:
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=[f"--disable-{name}" for name in quiet],
            chromium_sandbox=os.geteuid() != 0,
        )
        page = browser.new_page(viewport={"width": 1920, "height": 1080})
        times: dict[str, list[float]] = {"load": []}
        for repeat in range(REPEATS):
            page.goto(report.as_uri())
            times["load"].append(milliseconds(page, "began = 0", repeat))
        size = report.stat().st_size / 1e6
        print(f"{page.locator('h2').first.text_content()}, {size:.1f} MB")
        for name, action in ACTIONS.items():
            times[name] = [milliseconds(page, action, n) for n in range(REPEATS)]
        for name, own in times.items():
            median = statistics.median(own)
            print(f"{name}: median {median:.0f} ms, longest {max(own):.0f} ms")


def main() -> None:
    given = Path(sys.argv[1]).resolve()
    if given.suffix == ".html":
        measure(given)
        return
    with tempfile.TemporaryDirectory() as folder:
        for line in [SIMULATE, SEARCH]:
            command = [str(given), *line.split()]
            subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        measure(Path(folder, "run/report.html"))


if __name__ == "__main__":
    main()
