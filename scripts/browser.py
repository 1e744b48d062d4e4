"""Chromium on the server's page. As a program, it takes the README's screenshot."""

import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from selenium.webdriver import Chrome, ChromeOptions, ChromeService
from selenium.webdriver.common.by import By
from selenium.webdriver.remote.webelement import WebElement
from selenium.webdriver.support.wait import WebDriverWait

from scripts.processes import ROOT, require
from scripts.server import HttpServer
from scripts.worker import EXAMPLES, example_store, example_values


class Page(Chrome):
    def __init__(self, downloads: Path) -> None:
        require("chromedriver", "chromium-driver")
        options = ChromeOptions()
        flags = ["--headless", "--window-size=1200,1010", "--disable-background-networking"]
        # Chromium does not start as root with its sandbox.
        for flag in flags + ["--no-sandbox"] * (os.geteuid() == 0):
            options.add_argument(flag)
        options.add_argument("--disable-component-update")
        options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
        options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
        super().__init__(options, ChromeService(shutil.which("chromedriver")))

    def shown(self, selector: str) -> WebElement:
        def visible(_: object) -> WebElement | None:
            found = self.find_elements(By.CSS_SELECTOR, selector)
            return next((each for each in found if each.is_displayed()), None)

        element = WebDriverWait(self, 60, 0.1).until(visible)
        assert element
        return element

    def ask(self, headline: str, text: str) -> None:
        for field, value in (("#headline", headline), ("#text", text)):
            self.shown(field).clear()
            self.shown(field).send_keys(value)
        self.shown("#one button").click()

    def choose(self, field: str, file: Path) -> None:
        self.shown(f"[name={field}]").send_keys(str(file))


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        wikis = [f"--wiki={example_store(folder, language)}" for language in ("zh", "en")]
        with HttpServer(folder, *wikis) as server, Page(folder) as page:
            page.get(server.url)
            page.ask(
                example_values("news", "title", "en")[0],
                example_values("comments", "text", "en")[0],
            )
            page.shown("#result")
            for name in ("news", "comments"):
                page.choose(name, EXAMPLES / f"{name}.jsonl")
            page.shown("#ranking")
            page.save_screenshot(ROOT / "docs/page.png")
