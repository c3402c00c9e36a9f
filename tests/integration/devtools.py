"""Uses a page in Chromium as a person does, with real keys and clicks, over the DevTools pipe."""

import base64
import contextlib
import json
import os
import select
import shutil
import subprocess

import pytest

from tests.harness import PATIENCE, start, wait_for

FLAGS = """--headless --no-sandbox --disable-gpu --no-first-run --disable-quic --disable-sync
    --disable-background-networking --disable-component-update --no-proxy-server
    --remote-debugging-pipe""".split()
NO_LOOKUPS = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
KEY_CODES = dict(Tab=9, Enter=13, Escape=27, ArrowLeft=37, ArrowUp=38, ArrowRight=39, ArrowDown=40)


class Browser:
    def __init__(self, commands, answers):
        self.commands, self.answers = commands, answers
        self.unread, self.sent, self.errors = b"", 0, []

    def receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.answers], [], [], PATIENCE)[0], "Chromium does not answer"
            more = os.read(self.answers.fileno(), 1 << 20)
            assert more, "Chromium has ended"
            self.unread += more
        message, self.unread = self.unread.split(b"\0", 1)
        return json.loads(message)

    def ask(self, method, session=None, **params):
        self.sent += 1
        message = {"id": self.sent, "method": method, "params": params}
        message |= {"sessionId": session} if session else {}
        self.commands.write(json.dumps(message).encode() + b"\0")
        while (answer := self.receive()).get("id") != self.sent:
            if answer.get("method") == "Runtime.exceptionThrown":
                self.errors.append(answer["params"]["exceptionDetails"])
        return answer

    @contextlib.contextmanager
    def new_tab(self):
        """No script may fail in it, and no name may become an element."""
        target = self.ask("Target.createTarget", url="about:blank")["result"]
        session = self.ask("Target.attachToTarget", **target, flatten=True)["result"]["sessionId"]
        self.errors = []
        try:
            yield (tab := Tab(self, session))
            assert tab.get("document.querySelectorAll('img, b').length") == 0
            assert self.errors == []
        finally:
            self.ask("Target.closeTarget", **target)


class Tab:
    def __init__(self, browser, session):
        self.browser, self.session = browser, session
        self.call("Runtime.enable")
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)
        self.resize(1280)

    def call(self, method, **params):
        answer = self.browser.ask(method, self.session, **params)
        assert "result" in answer, answer
        return answer["result"]

    def get(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def wait(self, expression):
        """Until it is true. It may fail meanwhile, as it does between two documents."""

        def value():
            answer = self.browser.ask(
                "Runtime.evaluate", self.session, expression=expression, returnByValue=True
            )
            return answer.get("result", {}).get("result", {}).get("value")

        return wait_for(value, expression)

    def load(self, method, **params):
        self.get("window.isOld = true")
        self.call(method, **params)
        self.wait("!window.isOld && document.readyState === 'complete'")

    def open(self, url):
        self.load("Page.navigate", url=url)

    def reload(self):
        self.load("Page.reload")

    def back(self):
        left = self.get("location.href")
        self.get("history.back()")
        self.wait(f"location.href !== {json.dumps(left)}")

    def resize(self, width):
        size = dict(width=width, height=900, deviceScaleFactor=1, mobile=False)
        self.call("Emulation.setDeviceMetricsOverride", **size)

    def theme(self, name):
        features = [{"name": "prefers-color-scheme", "value": name}]
        self.call("Emulation.setEmulatedMedia", features=features)

    def each(self, selector, expression):
        """The expression's value for each element, `e`, that matches and is displayed."""
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.get(f"{found}.filter(e => e.checkVisibility()).map(e => {expression})")

    def texts(self, selector):
        return self.each(selector, "e.innerText ?? e.textContent")

    def text(self, selector):
        return "\n".join(self.texts(selector))

    def wait_for_text(self, selector, part):
        wait_for(lambda: part in self.text(selector), f"{part!r} in {selector}")

    def click(self, selector, text=""):
        """The first that has this text."""
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        x, y = self.get(
            f"""{{
            const element = {found}.find(e => e.textContent.includes({json.dumps(text)}));
            element.scrollIntoView({{block: "center"}});
            const box = element.getBoundingClientRect();
            [box.x + box.width / 2, box.y + box.height / 2];
            }}"""
        )
        for kind in "mousePressed", "mouseReleased":
            self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)

    def focus(self, selector):
        self.get(f"document.querySelector({json.dumps(selector)}).focus()")

    def press(self, *keys):
        for key in keys:
            event = dict(key=key, windowsVirtualKeyCode=KEY_CODES.get(key) or ord(key))
            text = {"Enter": "\r", " ": " "}.get(key, "")
            self.call("Input.dispatchKeyEvent", type="keyDown", text=text, **event)
            self.call("Input.dispatchKeyEvent", type="keyUp", **event)

    def paste(self, selector, text):
        """In place of what the field holds."""
        self.focus(selector)
        self.get("document.activeElement.select()")
        self.call("Input.insertText", text=text)

    def fits_its_window(self):
        return self.get("document.documentElement.scrollWidth <= innerWidth")

    def screenshot(self, path):
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))


@contextlib.contextmanager
def new_browser(directory):
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if not program:
        pytest.skip("no Chromium")
    # Chromium takes commands on descriptor 3, and answers on 4.
    command = "sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh", program, *FLAGS
    options = dict(text=False, errors=None, bufsize=0, stderr=subprocess.DEVNULL)
    with start(*command, NO_LOOKUPS, f"--user-data-dir={directory}", **options) as process:
        yield Browser(process.stdin, process.stdout)
