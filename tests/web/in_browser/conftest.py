"""One Chromium and one installation for all these tests.

They have a folder of their own because `asyncio.run` cannot be called while Playwright is open.
"""

import pytest
from playwright.sync_api import expect

from tests.support.chromium import chromium
from tests.web.in_browser.browser import PATIENCE_MILLISECONDS, visiting
from tests.web.in_browser.installation import installed


@pytest.fixture(scope="package")
def browser():
    expect.set_options(timeout=PATIENCE_MILLISECONDS)
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, node):
    with visiting(browser, node) as page:
        yield page


@pytest.fixture(scope="package")
def site(rabbitmq, postgres, tmp_path_factory):
    database = postgres.create_database()
    with (
        rabbitmq.virtual_host() as url,
        installed(url, postgres.url(database), tmp_path_factory.mktemp("site")) as site,
    ):
        yield site
        assert site.node.faults() == []
    postgres.execute(f"DROP DATABASE {database} WITH (FORCE)")
