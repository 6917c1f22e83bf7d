"""The report as a reviewer meets it, in headless Chromium."""

import json
import re
import shutil
import subprocess

import pytest
from playwright.sync_api import expect

from earmark.dispatcher.simulator import Marketplace
from tests.analysis.imported import Imported
from tests.dispatcher.daemon.conftest import browser  # noqa: F401
from tests.support import KEY, Study, rates_four, seat

LONG_SEATS = [f"provider-with-a-long-name-model-2026-instruct-{letter}" for letter in "abcdefgh"]
JAPANESE = "\u65e5\u672c\u8a9e\u306e\u3068\u3066\u3082\u9577\u3044\u9805\u76ee\u306e\u540d\u524d" * 3
HEBREW, ARABIC = "\u05e9\u05dc\u05d5\u05dd", "\u0645\u0631\u062d\u0628\u0627"


@pytest.fixture
def opened(browser):  # noqa: F811
    """A script error or a breach of the content policy fails the test."""
    page, problems = browser.new_page(viewport={"width": 1280, "height": 800}), []
    page.set_default_timeout(15_000)
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))

    def open_report(study):
        study.cli("report", study.id, "--out", study.folder / "report")
        page.goto((study.folder / "report" / "report.html").as_uri())
        return page

    yield open_report
    page.close()
    assert not problems


def ruling(page, name):
    return page.locator(".ruling", has=page.locator(f"b:text-is('{name}')"))


def test_no_amendment_hides_a_verdict_a_bar_a_prompt_or_a_reply(tmp_path, opened):
    def judge(question):
        return '{"clarity": 5}' if "Judge" in question.text else '{"clarity": 4, "why": "the old reply"}'

    bold, moved = {"figure": "mean", "above": 6, "text": "It is very clear."}, {"figure": "mean", "above": 5.5}
    with Marketplace(judge=judge) as market:
        study = Study(tmp_path, market, figures={"mean": {}}, predictions={"bold": bold, "moved": moved})
        study.run()
        study.amend(predictions={"bold": None, "moved": {"above": 3}, "late": {"figure": "mean", "below": 2}})
        study.amend(predictions={"late": None}, instruments={"quality": {"prompt": "Judge: {{ text }}"}})
        study.run()
    page = opened(study)

    expect(ruling(page, "bold")).to_contain_text(re.compile(r"failed.*very clear.*above 6. Found 4.*amendment 1", re.S))
    expect(ruling(page, "late")).to_contain_text(re.compile(r"failed.*below 2. Found 4.*amendment 2", re.S))
    expect(ruling(page, "moved")).to_contain_text(re.compile(r"held.*above 3.*As frozen: failed.*above 5.5", re.S))
    expect(page.locator("header")).to_contain_text("1 held (failed as frozen), 2 failed (removed by amendment)")
    expect(page.locator("header")).to_contain_text(re.compile(r"6 valid of 6\s*Superseded\s*6 cells"))
    expect(page.locator("pre", has_text="+Judge: {{ text }}")).to_contain_text("-Rate: {{ text }}")
    page.get_by_text("The replies that it replaced (6)").click()
    page.locator("tr", has_text="the old reply").get_by_text("i2").click()
    expect(page.locator("dialog")).to_contain_text(
        re.compile(r"clarity: 5.*Superseded by amendment 2.*old reply", re.S)
    )
    assert "failed (removed by amendment)" in study.cli("report", study.id, "--out", tmp_path / "again").output
    assert (study.status().cells.total, study.status().cells.superseded) == (6, 6)
    study.cli("export", study.id, "--out", tmp_path / "bundle", "--withhold", "prompts")
    study.cli("verify", tmp_path / "bundle")
    assert "Judge:" not in (tmp_path / "bundle" / "report" / "report.html").read_text()


def test_the_one_row_that_fails_is_quoted_first_and_marked(tmp_path, opened):
    rules = {"figures": {"each": {"by": ["item"]}}, "predictions": {"P": {"figure": "each", "at_least": 4}}}
    study = Imported(tmp_path, items=1250, **rules).rate(a=[5] * 1200 + [2] + [5] * 49)
    page = opened(study)

    expect(ruling(page, "P")).to_contain_text("1,249 of 1,250 rows: [deciding] i1200 = 2; i0 = 5")
    expect(page.locator("tr", has=page.locator(".decides"))).to_have_text(re.compile("i1200.*2.*decides P"))


@pytest.mark.parametrize("excluded_from", ["P", "mean"])
def test_a_verdict_after_an_exclusion_has_a_table_with_its_number(tmp_path, opened, excluded_from):
    criterion = {"figure": "seats", "each": "seat", "below": 2, "excludes_from": [excluded_from]}
    rules = {"predictions": {"P": {"figure": "mean", "above": 4}}, "criteria": {"low": criterion}}
    study = Imported(tmp_path, figures={"mean": {}, "seats": {"by": ["seat"]}}, **rules).rate(a=[5, 6], b=[1, 1])
    page = opened(study)

    expect(ruling(page, "P")).to_contain_text("Found 5.5")
    page.locator("a[href^='#row=mean']", has_text="5.5").click()
    expect(page.locator("dialog h4")).to_have_text([re.compile("^a ")] * 2)


def test_every_number_leads_to_its_replies_with_their_slots_and_their_ends(tmp_path, opened, monkeypatch):
    monkeypatch.setattr("earmark.analysis.reporting.replies.REPLY_CHARACTERS", 6000)
    choice = {"kind": "choice", "arms": ["x", "y", "z"], "prompt": "{{ A }} or {{ B }}", "form": "[[{verdict}]]"}
    choice["verdicts"] = {"A>>B": 2, "A>B": 1, "B>A": -1}
    items = [{"id": f"part/{n}-{word}", "x": "xx", "y": "yy", "z": "zz"} for n, word in enumerate(["ab", "cd"])]
    figures = {"wins": {"statistic": "win_rate"}, "best": {"statistic": "max", "of": "wins"}}
    figures |= {"rank": {"statistic": "bradley_terry"}}
    with Marketplace(judge=lambda question: "Let me think. " * 200 + "[[A>>B]]") as market:
        study = Study(tmp_path, market, items=items, figures=figures, seats={"P1": {"max_tokens": 2000}}).edit(
            instruments=None
        )
        study.edit(instruments={"quality": choice}).run()
    page = opened(study)
    dialog = page.locator("dialog")

    for address, replies in (("wins/0/z", 8), ("best/0", 12), ("rank/0/x", 8)):
        page.locator(f"a[href='#row={address}']").click()
        expect(dialog.locator("pre")).to_have_text([re.compile(r"cut here.*\[\[A>>B\]\]$", re.S)] * replies)
        expect(dialog).to_contain_text(re.compile(r"Slot A: z. Slot B: x.[^:]*quality: z, in slot A, with strength 2"))
        page.go_back()
        expect(dialog).to_be_hidden()
    search = page.locator("nav").get_by_label("Item")
    search.fill("1-C")
    search.press("Enter")
    expect(page.locator("#opened")).to_have_text("part/1-cd")
    page.keyboard.press("Escape")
    search.fill("part")
    search.press("Enter")
    dialog.get_by_text("part/0-ab").click()
    expect(dialog.locator("pre")).to_have_count(6)
    assert page.locator("svg[aria-label^='wins'] circle").count() == 3


def test_a_generated_text_stands_beside_its_judgments(tmp_path, opened):
    with Marketplace(judge=lambda q: '{"clarity": 4}' if "Rate" in q.text else "A written answer.") as market:
        instruments = {"write": {"kind": "generation", "prompt": "{{ text }}"}, "quality": {"prompt": "Rate {{ W }}"}}
        stages = [{"name": "write", "instrument": "write"}, {"name": "rate", "instrument": "quality"}]
        seats = {"W": seat(role="writer")}
        study = Study(tmp_path, market, items=2, seats=seats, instruments=instruments, stages=stages)
        study.run()
    page = opened(study)

    expect(page.locator(".facts")).to_contain_text("1 writer: W (acme/judge)")
    page.get_by_role("link", name="i1").click()
    expect(page.locator("dialog pre")).to_have_text(["A written answer.", '{"clarity": 4}'])


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    items = [{"id": name, "text": name} for name in (HEBREW, ARABIC, f"{JAPANESE}1", f"{JAPANESE}2")]
    figures = {"grid": {"by": ["item", "seat"]}, "each": {"by": ["item"]}, "seats": {"by": ["seat"]}}
    figures |= {"noise": {"statistic": "sd"}, "gap": {"floor": "noise"}}
    with (
        Marketplace(judge=lambda q: "no" if f"{JAPANESE}2" in q.text else rates_four(q)) as market,
        pytest.MonkeyPatch.context() as patch,
    ):
        seats = {"P1": None} | {name: seat() for name in LONG_SEATS}
        predictions = {"P": {"figure": "each", "above": 3}}
        folder = tmp_path_factory.mktemp("wide")
        study = Study(folder, market, items=items, seats=seats, figures=figures, predictions=predictions)
        patch.setenv("MARKET_KEY", KEY)
        study.run()
    return study


def test_the_first_screen_explains_itself_and_notes_name_their_rows(wide, opened):
    page = opened(wide)

    facts = page.locator(".facts")
    for words in (
        "4 items: rate clarity from 1 to 7",
        "8 judges",
        "is a seat:",
        "A cell is",
        "1 indeterminate",
        "noise",
    ):
        expect(facts).to_contain_text(words)
    assert (box := facts.bounding_box())["y"] + box["height"] < 800
    text = page.locator("main").text_content()
    assert f"Undefined ({JAPANESE}2): no valid score." in text and f"in each ({JAPANESE}2)" in text
    assert "At floor" not in text and "retest floor" not in text


def test_long_names_stay_whole_and_in_view_on_any_screen(wide, opened):
    page = opened(wide)

    labels = "".join(page.locator("svg[aria-label^='seats'] text").all_text_contents())
    assert all(name in labels for name in LONG_SEATS)
    for width in (1920, 1000):
        page.set_viewport_size({"width": width, "height": 900})
        assert page.locator(".scroll").first.evaluate("one => one.scrollWidth <= one.clientWidth")
    for width in (1920, 1000, 360):
        page.set_viewport_size({"width": width, "height": 900})
        boxes = page.locator("svg text").evaluate_all("all => all.map(one => one.getBoundingClientRect().toJSON())")
        assert all(box["left"] >= 0 and box["right"] <= width for box in boxes)
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_hebrew_and_arabic_names_leave_the_numbers_in_order(wide, opened):
    lefts = (
        ruling(opened(wide), "P")
        .locator(".note")
        .first.evaluate("""line => {
          line.style.whiteSpace = "nowrap";
          return [...line.textContent.matchAll(/[\\u0590-\\u06ff]+|[=4]/g)].map(found => {
            const range = new Range();
            range.setStart(line.firstChild, found.index);
            range.setEnd(line.firstChild, found.index + 1);
            return range.getBoundingClientRect().left;
          });
        }""")
    )
    assert len(lefts) > 6 and lefts == sorted(lefts)


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="there is no `pdftotext` on the PATH")
def test_a_wide_table_prints_whole_on_a4(wide, opened):
    page = opened(wide)
    page.pdf(path=wide.folder / "report.pdf", format="A4")
    printed = subprocess.run(["pdftotext", "-raw", wide.folder / "report.pdf", "-"], capture_output=True, text=True)

    assert "Item" + "".join(LONG_SEATS).replace("-", "") in re.sub(r"[\s-]", "", printed.stdout)
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 680, "height": 900})  # A4, less margins of 15 mm
    assert max(page.locator("table").evaluate_all("all => all.map(one => one.getBoundingClientRect().right)")) <= 681


def test_a_figures_svg_loads_alone(wide, opened):
    page = opened(wide)
    page.goto((wide.folder / "report" / "figures" / "seats.svg").as_uri())

    assert page.evaluate("document.documentElement instanceof SVGSVGElement")
    assert page.locator("circle").first.evaluate("one => getComputedStyle(one).fill") == "rgb(35, 89, 140)"
    rows = json.loads((wide.folder / "report" / "report.json").read_text())["registered"]["figures"]["seats"]["rows"]
    assert page.locator("circle").count() == len(rows) == 8
