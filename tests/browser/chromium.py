"""A headless Chromium that can reach nothing but loopback."""

import shutil
from urllib.parse import parse_qsl, urlsplit

from harness import host
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By


class Chromium(webdriver.Chrome):
    def __init__(self):
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        # Its sandbox refuses to run as root.
        for argument in ("headless=new", "no-sandbox", "disable-gpu", "disable-dev-shm-usage",
                         "hide-scrollbars", "no-proxy-server", "disable-background-networking",
                         "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"):
            options.add_argument(f"--{argument}")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        super().__init__(service=Service(shutil.which("chromedriver")), options=options)

    def emulate(self, width=1280, height=900, theme="light", scale=1):
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": width, "height": height, "deviceScaleFactor": scale, "mobile": False})
        self.execute_cdp_cmd("Emulation.setEmulatedMedia", {
            "features": [{"name": "prefers-color-scheme", "value": theme}]})

    def visit(self, port, path="/"):
        self.get(f"http://127.0.0.1:{port}{path}")

    def find(self, selector):
        return host.wait_for(lambda: self.find_elements(By.CSS_SELECTOR, selector), selector)[0]

    def texts(self, selector):
        """In one step, since the page replaces elements at each tick."""
        return self.execute_script(
            "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector)

    def wait_for_text(self, selector, part):
        """The first text that holds `part`."""
        return host.wait_for(lambda: [text for text in self.texts(selector) if part in text],
                             f"{part!r} in {selector}")[0]

    def linked(self):
        """The parameters in the page's address."""
        return dict(parse_qsl(urlsplit(self.current_url).query))

    def settle(self):
        """Returns once the charts are those of the address, with the numbers from before."""
        host.wait_for(lambda: self.texts("main[aria-busy=false]")
                      and self.texts("#legend:not([hidden]) #legend-before") != ["before: …"],
                      "the charts")

    def download(self, selector, folder, pattern):
        """The file that a click gives."""
        self.execute_cdp_cmd("Browser.setDownloadBehavior",
                             {"behavior": "allow", "downloadPath": str(folder)})
        self.find(selector).click()
        path, = host.wait_for(lambda: list(folder.glob(pattern)), pattern)
        return path

    def touch(self, *steps):
        """Each step has the (x, y) of each finger."""
        kinds = ["touchStart", *(len(steps) - 1) * ["touchMove"], "touchEnd"]
        for kind, fingers in zip(kinds, [*steps, []]):
            self.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [
                {"x": x, "y": y, "id": i} for i, (x, y) in enumerate(fingers)]})

    def complaints(self):
        """The console's errors and warnings since the last call."""
        return [entry["message"] for entry in self.get_log("browser")
                if entry["level"] in ("SEVERE", "WARNING")]
