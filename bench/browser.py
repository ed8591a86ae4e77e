"""Drives headless Chromium through its DevTools pipe, for the viewer's tests and benchmark."""

import base64
import contextlib
import json
import os
import select
import shutil
import signal
import subprocess
import time
from pathlib import Path
from typing import Any

TIME_LIMIT_S = 60
SHIFT, CONTROL = 8, 2
FLAGS = (
    "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
    "--disable-background-networking", "--disable-component-update", "--disable-extensions",
    "--remote-debugging-pipe",
    # Each of the rest saves it processes, and so time.
    "--no-startup-window", "--disable-site-isolation-trials", "--in-process-gpu",
    "--disable-features=BackForwardCache,SpareRendererForSitePerProcess,WebUIOmniboxPopup,"
    "WebUIOmniboxAimPopup,InitialWebUI,WebUIReloadButton",
)
Point = tuple[float, float]


class Refused(Exception):
    """Chromium could not carry out a command."""


def find_chromium() -> str | None:
    names = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    return next(filter(None, map(shutil.which, names)), None)


class Browser:
    """One tab. `problems` gathers uncaught errors and refusals, and `requests` all it fetches."""

    def __init__(self, chromium: str, profile: Path) -> None:
        commands, self._commands = os.pipe()
        self._answers, answers = os.pipe()
        flags = [*FLAGS, f"--user-data-dir={profile}"] + ["--no-sandbox"] * (os.geteuid() == 0)
        # It reads descriptor 3 and writes 4.
        self._process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh", chromium, *flags],
            stdin=commands, stdout=answers, stderr=subprocess.DEVNULL, start_new_session=True,
        )
        os.close(commands)
        os.close(answers)
        self._unread, self._serial = b"", 0
        self._session: dict[str, str] = {}
        self.problems: list[str] = []
        self.requests: list[str] = []
        tab = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **tab)
        for domain in ("Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        self.resize(1400, 850)

    def close(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        os.close(self._commands)
        os.close(self._answers)

    def _receive(self) -> Any:
        while b"\0" not in self._unread:
            ready = select.select([self._answers], [], [], TIME_LIMIT_S)[0]
            more = os.read(self._answers, 1 << 20) if ready else b""
            if not more:
                raise TimeoutError("Chromium does not answer")
            self._unread += more
        message, self._unread = self._unread.split(b"\0", 1)
        return json.loads(message)

    def call(self, method: str, **parameters: object) -> Any:
        self._serial += 1
        command = {"id": self._serial, "method": method, "params": parameters, **self._session}
        os.write(self._commands, json.dumps(command).encode() + b"\0")
        while (message := self._receive()).get("id") != self._serial:
            event, fields = message.get("method"), message.get("params")
            if event == "Runtime.exceptionThrown":
                self.problems.append(str(fields["exceptionDetails"]))
            elif event == "Log.entryAdded" and fields["entry"]["level"] == "error":
                self.problems.append(fields["entry"]["text"])
            elif event == "Network.requestWillBeSent":
                self.requests.append(fields["request"]["url"])
        if "error" in message:
            raise Refused(f"{method}: {message['error']}")
        return message["result"]

    def evaluate(self, code: str) -> Any:
        answer = self.call(
            "Runtime.evaluate", expression=code, returnByValue=True, awaitPromise=True
        )
        if "exceptionDetails" in answer:
            raise RuntimeError(f"{code}: {answer['result'].get('description')}")
        return answer["result"].get("value")

    def _holds(self, condition: str) -> bool:
        """A page that is being replaced cannot answer."""
        with contextlib.suppress(Refused):
            return bool(self.evaluate(f"Boolean({condition})"))
        return False

    def wait_for(self, condition: str) -> None:
        deadline = time.monotonic() + TIME_LIMIT_S
        while not self._holds(condition):
            if self.problems or time.monotonic() > deadline:
                raise TimeoutError(f"{condition} never held: {self.problems}")
            time.sleep(0.05)

    def settle(self) -> None:
        """Waits until the page has drawn all that it was asked to."""
        self.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
        self.wait_for("!document.querySelector('[aria-busy=true]:not([hidden])')")

    def open(self, address: str) -> None:
        """Loads the page anew, even if it is the one that is open."""
        if self.evaluate("location.href").partition("#")[0] == address.partition("#")[0]:
            self.call("Page.navigate", url="about:blank")
            self.wait_for("location.href == 'about:blank'")
        self.evaluate("window.isOld = true")
        self.requests.clear()
        self.call("Page.navigate", url=address)
        self.wait_for("!window.isOld && document.querySelector('main > *')")
        self.settle()

    def resize(self, width: int, height: int, scale: float = 1) -> None:
        self.call(
            "Emulation.setDeviceMetricsOverride",
            width=width, height=height, deviceScaleFactor=scale, mobile=False,
        )

    @staticmethod
    def _all(selector: str) -> str:
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return f"{found}.filter((one) => one.checkVisibility())"

    def texts(self, selector: str) -> list[str]:
        """Of the visible elements that match."""
        return list(self.evaluate(f"{self._all(selector)}.map((one) => one.innerText)"))

    def box(self, selector: str, text: str = "") -> dict[str, float]:
        """Of the first visible match that has this text, once that is scrolled into view."""
        return dict(self.evaluate(f"""{{
            const found = {self._all(selector)}.find(
                (one) => one.textContent.includes({json.dumps(text)}));
            found.scrollIntoView({{block: 'nearest'}});
            found.getBoundingClientRect().toJSON();
        }}"""))

    def mouse(self, kind: str, at: Point, **more: object) -> None:
        self.call("Input.dispatchMouseEvent", type=f"mouse{kind}", x=at[0], y=at[1], **more)

    def drag(self, start: Point, end: Point, modifiers: int = 0) -> None:
        self.mouse("Moved", start)
        for kind, at in (("Pressed", start), ("Moved", end), ("Released", end)):
            self.mouse(kind, at, button="left", clickCount=1, modifiers=modifiers)
        self.settle()

    def click(self, selector: str, text: str = "") -> None:
        box = self.box(selector, text)
        middle = (box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        self.drag(middle, middle)

    def press(self, *keys: str) -> None:
        for key in keys:
            text = {"Enter": "\r"}.get(key, key if len(key) == 1 else "")
            self.call("Input.dispatchKeyEvent", type="keyDown", key=key, text=text)
            self.call("Input.dispatchKeyEvent", type="keyUp", key=key)
        self.settle()

    def screenshot(self, path: Path) -> None:
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))
