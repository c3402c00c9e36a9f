"""Opens the HTML report in Chromium. No script may fail, and no name may become an element."""

import contextlib
import json

import pytest

from tests.harness import GPUTAP, ROOT, run
from tests.integration.devtools import KEY_CODES, Tab, new_browser

CTRL, SHIFT = 2, 8
CODES = KEY_CODES | dict(Backspace=8, End=35, Home=36)


class Page(Tab):
    """The page draws before an event returns. Only what the browser does later is waited for."""

    def __init__(self, tab, path):
        super().__init__(tab.browser, tab.session)
        self.url = path.as_uri()
        self.call("Page.enable")
        helpers = (ROOT / "tests/integration/use_page.js").read_text()
        self.call("Page.addScriptToEvaluateOnNewDocument", source=helpers)

    def go(self, fragment):
        """As by an edit of the address."""
        self.changing(lambda: self.get(f"location.hash = {json.dumps(fragment)}"))

    def changing(self, action, event="hashchange"):
        self.get(f"window.came = false; addEventListener('{event}', () => (came = true))")
        action()
        self.wait("came")

    def back(self):
        self.changing(lambda: self.get("history.back()"))

    def reload(self):
        """Once the address has caught up, which it does a moment after a run of changes."""
        self.wait("address.href({}) === (location.hash || '#')")
        super().reload()

    def redrawing(self, action):
        self.get("window.old = byId('views').firstChild")
        action()
        self.wait("!old.isConnected")

    def set_width(self, width):
        self.redrawing(lambda: self.resize(width))

    def show(self, title):
        self.click("#views a", title)

    def search(self, text):
        self.paste("#search", text)

    def press(self, *keys, modifiers=0):
        for key in keys:
            event = dict(key=key, windowsVirtualKeyCode=CODES.get(key) or ord(key.upper()))
            text = key if len(key) == 1 else "\r" if key == "Enter" else ""
            for kind, more in ("keyDown", dict(text=text)), ("keyUp", {}):
                self.call("Input.dispatchKeyEvent", type=kind, modifiers=modifiers, **event, **more)

    def focused(self):
        return self.get("document.activeElement.id || document.activeElement.textContent")

    def tab_to(self, wanted):
        for _ in range(60):
            self.press("Tab")
            if self.focused() == wanted:
                return
        pytest.fail(f"Tab does not reach {wanted}")

    def mouse(self, kind, place, **more):
        self.call("Input.dispatchMouseEvent", type=f"mouse{kind}", x=place[0], y=place[1], **more)

    def drag(self, start, end):
        self.mouse("Moved", start)
        self.mouse("Pressed", start, button="left", buttons=1, clickCount=1)
        self.mouse("Moved", end, button="left", buttons=1)
        self.mouse("Released", end, button="left", clickCount=1)

    def click_at(self, place):
        self.drag(place, place)

    def wheel(self, place, x=0, y=0, modifiers=0):
        self.changing(
            lambda: self.mouse("Wheel", place, deltaX=x, deltaY=y, modifiers=modifiers), "wheel"
        )

    def rows(self, table):
        """Each as a dictionary from the columns' titles to the cells' texts."""
        cells = "Object.fromEntries([...e.cells].map(c => [c.dataset.title, c.textContent]))"
        return self.each(f"{table} tbody tr", cells)

    def column(self, table, title):
        return [row[title] for row in self.rows(table)]

    def facts(self, selector):
        return dict(self.each(f"{selector} dt", "[e.textContent, e.nextSibling.textContent]"))

    def frames(self, selector="#flame div"):
        return self.each(selector, "e.ariaLabel")

    def click_frame(self, label):
        self.click(f"#flame [aria-label={json.dumps(label)}]")

    def width_of_frame(self, label):
        """As a share of the graph's."""
        selector = f"#flame [aria-label={json.dumps(label)}]"
        return sum(self.each(selector, "e.offsetWidth / e.parentNode.offsetWidth"))


def write_page(path, recording, *options):
    run(GPUTAP, "report", recording, "--format", "html", "-o", path, *options)
    return path


@contextlib.contextmanager
def page_in(browser, path, fragment=""):
    with browser.new_tab() as tab:
        page = Page(tab, path)
        page.open(f"{page.url}#{fragment}")
        yield page


@contextlib.contextmanager
def open_page(directory, recording, *options):
    """In a browser of its own."""
    path = write_page(directory / "page.html", recording, "--full-names", *options)
    with new_browser(directory / "browser") as browser, page_in(browser, path) as page:
        yield page


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with new_browser(tmp_path_factory.mktemp("browser")) as started:
        yield started
