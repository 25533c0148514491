"""Uses report.html as a reader would. Usage: in_browser.py CHECK PROGRAM, in an empty folder."""

import csv
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from playwright.sync_api import Browser, Locator, Page, expect, sync_playwright

Row = dict[str, str]

NAME = "=1+1,@x;\"</title></h1><script>alert('é')</script><img src=x>&amp;"
SIMULATE = "simulate --nsamples 16384 --tsamp 0.004"
SEARCH = "search --backend cpu --threads 2 --Pmin 0.26 --Pmax 2 --bmin 64 --bmax 70"
SELECTED = "tr[aria-current=true] td:first-child"
# What the browser complained of or tried to fetch. A check fails if there is anything.
PROBLEMS: list[str] = []


def pulsefold(line: str, *last: str) -> list[Row]:
    """Runs the program, and returns the first table that it prints."""
    command = [sys.argv[2], *line.split(), *last]
    text = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    lines = [line.split() for line in text.split("\n\n")[0].splitlines()]
    return [dict(zip(lines[0], cells)) for cells in lines[1:]]


def watched(page: Page) -> Page:
    """`page`, whose errors, dialogs and requests for anything but itself are noted."""
    own = ("data:", "blob:")
    page.on("pageerror", lambda error: PROBLEMS.append(str(error)))
    page.on("console", lambda message: PROBLEMS.append(message.text))
    page.on("dialog", lambda dialog: (PROBLEMS.append("a dialog"), dialog.dismiss()))
    page.on(
        "request",
        lambda request: (
            request.is_navigation_request()
            or request.url.startswith(own)
            or PROBLEMS.append(request.url)
        ),
    )
    return page


def address(folder: str) -> str:
    return Path(folder, "report.html").resolve().as_uri()


def header(within: Page | Locator, column: str) -> Locator:
    """The button that sorts by `column`."""
    return within.get_by_label(f"Filter {column}", exact=True).locator("../button")


def narrow(within: Page | Locator, column: str, text: str) -> None:
    """Types a filter, and goes back to the table."""
    field = within.get_by_label(f"Filter {column}", exact=True)
    field.fill(text)
    field.press("Enter")


def numbers(within: Page | Locator) -> list[int]:
    """The numbers of the rows that are in the page, from the top down."""
    cells = within.locator("tr[data-key] td:first-child").all_text_contents()
    return [int(cell) for cell in cells]


def labels(within: Page | Locator) -> list[str]:
    return within.locator("td[data-label]").all_text_contents()


def marked(page: Page) -> list[int]:
    """The numbers of the rows whose marks are drawn in the chart."""
    script = """marks => marks.filter(mark => getComputedStyle(mark).display != "none")
        .map(mark => Number(mark.dataset.row))"""
    return sorted(page.locator("svg [data-row]").evaluate_all(script))


def middle(element: Locator) -> tuple[float, float]:
    box = element.bounding_box()
    assert box
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def press(page: Page, *keys: str) -> None:
    for key in keys:
        page.keyboard.press(key)


def exported(page: Page, file_name: str) -> list[Row]:
    with page.expect_download() as download:
        press(page, "e")
    assert download.value.suggested_filename == file_name
    with open(download.value.path(), encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, strict=True))


def check_sorting(page: Page, rows: list[Row]) -> None:
    # As text, percentages and numbers with exponents would come in another order.
    for column in ["ducy", "false_alarms", "snr_off"]:
        cells = [row[column].rstrip("%") for row in rows]
        filled = [number for number, cell in enumerate(cells) if cell != "None"]
        empty = [number for number, cell in enumerate(cells) if cell == "None"]
        for sign in [1, -1]:
            header(page, column).click()
            keyed = sorted((sign * float(cells[number]), number) for number in filled)
            assert numbers(page)[:30] == ([n for _, n in keyed] + empty)[:30], column
    header(page, "candidate").click()


def check_filters(page: Page, rows: list[Row]) -> None:
    def value(row: Row, column: str) -> float:
        return float(row[column].rstrip("%"))

    cases: list[tuple[dict[str, str], Callable[[Row], bool]]] = [
        ({"snr": "> 3.5"}, lambda row: value(row, "snr") > 3.5),
        ({"period": "0.5:0.8"}, lambda row: 0.5 <= value(row, "period") <= 0.8),
        ({"period": "<0.3, >=1"}, lambda row: not 0.3 <= value(row, "period") < 1),
        ({"period": "0.70"}, lambda row: 0.695 <= value(row, "period") < 0.71),
        ({"false_alarms": "<1e-3"}, lambda row: value(row, "false_alarms") < 1e-3),
        ({"snr_off": "!-"}, lambda row: row["snr_off"] != "None"),
        (
            {"ducy": ">2% <9", "width": "!=2"},
            lambda row: 2 < value(row, "ducy") < 9 and row["width"] != "2",
        ),
    ]
    for filters, passes in cases:
        for column, text in filters.items():
            narrow(page, column, text)
        expected = [number for number, row in enumerate(rows) if passes(row)]
        assert 0 < len(expected) < len(rows), filters
        assert numbers(page)[:30] == expected[:30], filters
        assert marked(page) == expected, filters
        expect(page.locator("output")).to_contain_text(
            f"{len(expected)} of {len(rows)}"
        )
        press(page, "c", "Home")
    narrow(page, "snr", ">high")
    expect(page.locator("[aria-invalid=true]")).to_have_count(1)
    assert len(marked(page)) == len(rows)
    narrow(page, "snr", ">1e9")
    press(page, "j", "1", "u")
    expect(page.get_by_text("No candidate passes the filters")).to_be_visible()
    expect(page.locator("output")).to_contain_text("0 labelled")
    press(page, "c")


def check_stepping(page: Page, count: int) -> None:
    for keys, row in [
        (["End"], count - 1),
        (["j", "k"], count - 2),
        (["PageUp", "End"], count - 1),
    ]:
        press(page, *keys)
        expect(page.locator(SELECTED)).to_have_text(str(row))
        expect(page.locator(SELECTED)).to_be_in_viewport(ratio=0.9)
    expect(page.get_by_text("This candidate has no plot")).to_be_visible()
    assert len(numbers(page)) < 100
    for width, height in [(600, 900), (1366, 768)]:
        page.set_viewport_size({"width": width, "height": height})
        press(page, "Home", "ArrowDown")
        expect(page.locator("figure:visible")).to_have_id("candidate_0001")
        expect(page.locator("#candidate_0001 img")).to_be_in_viewport(ratio=0.99)
        expect(page.locator(SELECTED)).to_be_in_viewport(ratio=0.9)
    mark = page.locator("svg [data-row='0'] circle")
    mark.click()
    expect(page.locator(SELECTED)).to_have_text("0")
    ring, circle = middle(page.locator(".ring")), middle(mark)
    assert abs(ring[0] - circle[0]) + abs(ring[1] - circle[1]) < 2, (ring, circle)
    page.locator("tr[data-key]").nth(2).click()
    expect(page.locator("figure:visible")).to_have_id("candidate_0002")


def browsing(browser: Browser) -> None:
    pulsefold(f"{SIMULATE} a.tim --period 0.7,1.13 --snr 30,20")
    rows = pulsefold(f"{SEARCH} a.tim --smin 2 --keep-harmonics --fold 3 --out run")
    assert len(rows) > 150, len(rows)
    page = watched(browser.new_page())
    page.goto(address("run") + "#candidate_0002")
    expect(page.locator(SELECTED)).to_have_text("2")
    check_sorting(page, rows)
    check_filters(page, rows)
    check_stepping(page, len(rows))

    plain = watched(browser.new_page(java_script_enabled=False))
    plain.goto(address("run"))
    assert plain.locator("tr[data-key]:visible").count() == len(rows)
    assert plain.locator("figure:visible").count() == 3
    assert plain.locator("button:visible").count() == 0


def labelling(browser: Browser) -> None:
    for seed in [1, 2]:
        pulsars = f"--period 0.7,1.13,1.71 --snr 40,25,15 --seed {seed}"
        pulsefold(f"{SIMULATE} {seed}.tim {pulsars} --source-name", NAME)
    rows = pulsefold(f"{SEARCH} 1.tim --fold 3 --out run")
    shifted = pulsefold(
        f"{SEARCH} 1.tim --fold 1 --smin 4 --keep-harmonics --out again"
    )
    pulsefold(f"{SEARCH} 2.tim --fold 0 --out other")
    assert len(rows) == 3, rows

    context = browser.new_context()
    page, second_tab = watched(context.new_page()), watched(context.new_page())
    for tab in [second_tab, page]:
        tab.goto(address("run"))
    assert page.locator("h1").text_content() == NAME
    assert page.title().startswith(NAME)
    assert page.locator("script").count() == 1

    press(page, "1", "4")
    page.get_by_role("button", name="interference").click()
    press(page, "k", "0")
    given = ["pulsar", "", "interference"]
    assert labels(page) == given
    expect(second_tab.locator("td[data-label]")).to_have_text(given)
    page.reload()
    assert labels(page) == given
    press(page, "u")
    expect(page.locator(SELECTED)).to_have_text("1")
    for text, expected in [("PULS", [0]), ("!inter", [0, 1]), ("=noise,-", [1])]:
        narrow(page, "label", text)
        assert numbers(page) == expected, text

    lines = exported(page, "candidates_labels.csv")
    safe = "'" + NAME.replace("@", "'@")
    assert [
        (line["candidate"], line["label"], line["period"], line["observation"])
        for line in lines
    ] == [(str(n), given[n], rows[n]["period"], safe) for n in [0, 2]]
    # The only row without a label gets one, and so leaves the filtered table.
    press(page, "2")
    assert numbers(page) == []

    page.goto(address("other"))
    assert set(labels(page)) == {""}
    page.goto(address("again"))
    narrow(page, "label", "!-")
    by_period = {
        shifted[n]["period"]: text for n, text in zip(numbers(page), labels(page))
    }
    periods = [row["period"] for row in rows]
    assert by_period == dict(zip(periods, ["pulsar", "known", "interference"]))
    assert numbers(page) != [0, 1, 2]


def two_lists(browser: Browser) -> None:
    bursts = "--burst 9,21,40 --burst-snr 20,30,40 --burst-width 0.02"
    pulsefold(f"{SIMULATE} a.tim --period 0.7 --snr 20 {bursts}")
    pulsefold(f"{SEARCH} a.tim --single-pulse --fold 3 --out run")
    page = watched(browser.new_page())
    page.goto(address("run"))
    candidates, pulses = page.locator(".triage").all()
    header(pulses, "time").click()
    assert numbers(pulses) == [2, 1, 0]
    press(page, "3")
    expect(pulses.locator("figure:visible")).to_have_id("pulse_0001")
    expect(pulses.locator("#pulse_0001 img")).to_be_in_viewport(ratio=0.99)
    [line] = exported(page, "pulses_labels.csv")
    assert (line["pulse"], line["label"]) == ("2", "interference")
    assert abs(float(line["time"]) - 9) < 0.05
    page.reload()
    assert labels(pulses) == ["", "", "interference"]
    assert set(labels(candidates)) == {""}
    expect(page.locator(".unsaved:visible")).to_have_count(0)

    # This is what a browser does if its user has blocked sites' data.
    refuse = """Object.defineProperty(window, "localStorage",
        {get() { throw new DOMException("denied", "SecurityError"); }})"""
    page = watched(browser.new_page())
    page.add_init_script(refuse)
    page.goto(address("run"))
    expect(page.get_by_role("alert").first).to_contain_text("export them first")
    press(page, "1")
    assert exported(page, "candidates_labels.csv")[0]["label"] == "pulsar"


def main() -> None:
    check = {"browsing": browsing, "labelling": labelling, "two_lists": two_lists}
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=[f"--disable-{name}" for name in quiet],
            # Chromium's sandbox does not start as root.
            chromium_sandbox=os.geteuid() != 0,
        )
        # The other tests keep the processors busy.
        expect.set_options(timeout=30_000)
        check[sys.argv[1]](browser)
    assert not PROBLEMS, PROBLEMS


if __name__ == "__main__":
    main()
