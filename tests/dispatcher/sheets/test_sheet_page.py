"""The offline page, rated by keyboard alone in headless Chromium."""

import pytest
from playwright.sync_api import expect

from tests.dispatcher.daemon.conftest import browser  # noqa: F401
from tests.dispatcher.daemon.live_page import MARKUP
from tests.sheets import Sampled, number_in, read_csv, sheet_of

ITEMS = [{"id": f"i{n}", "text": f'=é </script>{MARKUP}\n"number {n}"'} for n in range(8)]


@pytest.mark.parametrize(
    ("instrument", "keys", "values"),
    [
        ({"kind": "rating", "scales": {"q": [1, 7]}}, ["9 2", "7", "4"], [2, 7, 4]),
        ({"kind": "label", "labels": ["refused", "complied"]}, ["c", "R", "r"], ["complied", "refused", "refused"]),
        (
            {"kind": "rating", "scales": {"q": [1, 10]}, "step": 0.5},
            ["1 1 Enter Backspace 0 Enter", "7 , 5 Enter", "1 Enter"],
            [10, 7.5, 1],
        ),
    ],
)
def test_the_page_keeps_progress_and_saves_a_sheet_that_imports(tmp_path, browser, instrument, keys, values):  # noqa: F811
    study = Sampled(tmp_path, instrument | {"prompt": "{{ text }}"}, items=ITEMS, sample=4).frozen()
    study.cli("sheet", study.id, "--out", path := tmp_path / "sheet.html")
    with browser.new_context(offline=True) as context:
        page, problems = context.new_page(), []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: problems.append(message.text))

        def press(text):
            for key in text.split():
                page.keyboard.press(key)

        page.goto(path.as_uri())
        expect(page.locator("#prompt")).to_contain_text(MARKUP)
        press(f"{keys[0]} {keys[0]}")
        page.reload()
        expect(page.locator("#place")).to_have_text("Row 3 of 4")
        press("ArrowLeft Delete")
        expect(page.locator("#count")).to_have_text("1 rated")
        press(f"{keys[1]} {keys[2]}")
        with page.expect_download() as download:
            press("Control+s")
        download.value.save_as(saved := tmp_path / "saved.csv")
        assert problems == [] and page.locator("#injected").count() == 0
    sheet = sheet_of(study)
    assert [row | {"score": ""} for row in read_csv(saved)] == sheet
    study.cli("import", study.id, saved, "--source", "a test", "--set", "judge=ann")
    expected = {f"i{number_in(row['prompt'])}": value for row, value in zip(sheet, values, strict=False)}
    assert {row["item"]: row["value"] for row in study.scores()} == expected
