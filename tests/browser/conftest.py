"""The fixtures of the browser tests, beside those of the system tests."""

import pytest
from system.conftest import (actor, cgroups, folder, load, need_tool, neighbours,  # noqa: F401
                             public_pmud, pytest_terminal_summary, root, start, start_prometheus,
                             write_config)


@pytest.fixture(scope="session")
def chromium(need_tool):  # noqa: F811
    need_tool("chromium")
    need_tool("chromedriver")
    from chromium import Chromium
    with Chromium() as running:
        yield running


@pytest.fixture
def browser(chromium):
    """Name it after what it visits, so that it leaves first. The console must stay clean."""
    chromium.emulate()
    chromium.complaints()
    yield chromium
    chromium.get("about:blank")
    assert chromium.complaints() == []


@pytest.fixture
def show(start, browser):  # noqa: F811
    """show(config) starts pmud, opens its page, and returns the Daemon."""
    def show_page(config, **options):
        pmud = start(config, **options)
        if b"<script" not in pmud.get("/"):
            pytest.skip("missing tool: built without dygraphs")
        browser.visit(pmud.port)
        browser.wait_for_text("#status", "Live")
        return pmud
    return show_page
