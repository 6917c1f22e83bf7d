"""The daemon and the browser for tests of the live page."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from earmark.dispatcher.simulator import Marketplace, Model
from tests.dispatcher.daemon.live_page import fault_named_in, judge, serving


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with (
        Marketplace(any_model=Model("2", "12"), judge=judge, faults=fault_named_in) as market,
        serving(tmp_path_factory.mktemp("page") / "ledger.sqlite", market) as daemon,
    ):
        yield daemon


@pytest.fixture(scope="module")
def browser():
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("the page is tested in Chromium, and there is no `chromium` on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium,
            chromium_sandbox=os.geteuid() != 0,  # Chromium's sandbox does not start as root
            args=["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
        )


@pytest.fixture
def page(browser):
    """Any script error, breach of the content policy or request to another host fails the test."""
    page, problems = browser.new_page(), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
    page.on("request", lambda sent: sent.url.startswith(("http://127.0.0.1:", "data:")) or problems.append(sent.url))
    expect.set_options(timeout=30_000)
    yield page
    page.close()
    assert problems == []
