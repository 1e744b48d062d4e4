"""Debian's MediaWiki on loopback, with TextExtracts and the given pages."""

import os
import secrets
from collections.abc import Mapping
from pathlib import Path

from scripts.processes import LOOPBACK, MissingPackageError, Server, free_port, http_get, run

_HOME = Path("/usr/share/mediawiki")
_PACKAGES = "mediawiki php-cli php-sqlite3 php-intl php-mbstring php-xml"
# Wikipedia gets this page property from an extension that Debian does not ship.
_DISAMBIGUATION = """
$wgHooks['ParserAfterParse'][] = function ($parser, &$text) {
    if (str_contains($text, 'DISAMBIGUATION')) {
        $parser->getOutput()->setPageProperty('disambiguation', '');
    }
};
"""


class MediaWiki(Server):
    def __init__(self, folder: Path, pages: Mapping[str, str], language: str = "zh") -> None:
        """`pages` is wikitext by title. A page that says DISAMBIGUATION is marked as one."""
        if not _HOME.exists():
            raise MissingPackageError(
                f"MediaWiki is missing: install the system packages {_PACKAGES}"
            )
        port = free_port()
        self.url = f"http://{LOOPBACK}:{port}/api.php"
        settings = folder / "LocalSettings.php"
        env = {**os.environ, "MW_CONFIG_FILE": str(settings), "LC_ALL": "C.UTF-8"}
        run(
            *("php", _HOME / "maintenance/install.php", "--dbtype", "sqlite", "--dbpath", folder),
            *("--confpath", folder, "--lang", language, "--server", f"http://{LOOPBACK}:{port}"),
            *("--scriptpath", "", "--extensions", "TextExtracts", "--pass", secrets.token_hex()),
            *("Wiki", "Admin"),
            env=env,
        )
        with settings.open("a") as file:
            file.write(f"$wgCacheDirectory = '{folder}';\n{_DISAMBIGUATION}")
        files = [folder / f"{title}.txt" for title in pages]
        for path, text in zip(files, pages.values(), strict=True):
            path.write_text(text, encoding="utf-8")
        run("php", _HOME / "maintenance/importTextFiles.php", *files, env=env)
        run("php", _HOME / "maintenance/runJobs.php", env=env)
        super().__init__(
            ["php", "-d", "opcache.enable_cli=1", "-S", f"{LOOPBACK}:{port}", "-t", _HOME],
            folder / "mediawiki.log",
            lambda: http_get(port, "/api.php?action=query&format=json")[0] == 200,
            env,
        )
