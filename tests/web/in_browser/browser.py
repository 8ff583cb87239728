"""Visits the dashboard in Chromium. DUELINE_TEST_SCREENSHOTS names a folder for pictures of it."""

import contextlib
import os
from pathlib import Path

from tests.web.helpers import TOKEN

PATIENCE_MILLISECONDS = 40_000
LOOKS = {
    "light": {"viewport": {"width": 1100, "height": 797}},
    "dark": {"viewport": {"width": 1100, "height": 797}, "color_scheme": "dark"},
    "phone": {"viewport": {"width": 360, "height": 740}},
}
HOSTILE = "../\"'><img src=x onerror=alert(1)></title>{{7*7}}&amp;#?%_`a`"
# The least contrast between any text and the nearest opaque background behind it, as WCAG reckons it.
LEAST_CONTRAST = """() => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
  const rgba = (colour) => {
    pen.clearRect(0, 0, 1, 1); pen.fillStyle = colour; pen.fillRect(0, 0, 1, 1);
    return [...pen.getImageData(0, 0, 1, 1).data].map((part) => part / 255);
  };
  const linear = (v) => v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4;
  const light = ([r, g, b]) => 0.2126 * linear(r) + 0.7152 * linear(g) + 0.0722 * linear(b) + 0.05;
  const behind = (element) => {
    const colour = rgba(getComputedStyle(element).backgroundColor);
    return colour[3] === 1 ? colour : behind(element.parentElement);
  };
  const hasText = (element) => [...element.childNodes].some((n) => n.nodeType === 3 && n.data.trim());
  return Math.min(...[...document.body.querySelectorAll("*")].filter(hasText).map((element) => {
    const ratio = light(rgba(getComputedStyle(element).color)) / light(behind(element));
    return Math.max(ratio, 1 / ratio);
  }));
}"""


@contextlib.contextmanager
def visiting(browser, node, look="light", signed_in=True):
    """Fails on a script's error, a breach of the content policy, an alert or a request to elsewhere."""
    with browser.new_context(base_url=node.http, ignore_https_errors=True, **LOOKS[look]) as context:
        context.set_default_timeout(PATIENCE_MILLISECONDS)
        page, troubles = context.new_page(), []
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("dialog", lambda dialog: (troubles.append(dialog), dialog.dismiss()))
        page.on("console", lambda line: "Content Security Policy" in line.text and troubles.append(line.text))
        page.on(
            "request", lambda sent: sent.url.startswith((node.http, "data:")) or troubles.append(sent.url)
        )
        if signed_in:
            context.request.post("/sign-in", form={"token": TOKEN}, max_redirects=0)
        yield page
        assert troubles == []


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def fits_its_width(page):
    return page.evaluate("() => document.documentElement.scrollWidth <= innerWidth")


def tab_to(page, text):
    for _ in range(40):
        page.keyboard.press("Tab")
        if page.evaluate("() => document.activeElement.textContent.trim()") == text:
            return
    raise AssertionError(f"the keyboard never reaches {text}")


def check_looks(page, name):
    """Checks that a page is no wider than the window and is legible, and takes its picture if asked to."""
    if folder := os.environ.get("DUELINE_TEST_SCREENSHOTS"):
        page.screenshot(path=Path(folder) / f"{name}.png", full_page=True)
    assert fits_its_width(page), name
    assert page.evaluate(LEAST_CONTRAST) >= 4.5, name


def refresh(page):
    """Brings on the next refresh of a page whose clock is installed."""
    page.wait_for_load_state()
    page.clock.fast_forward(5_000)
