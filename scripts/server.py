"""`rdvi serve` as a child process."""

from pathlib import Path

from scripts.processes import LOOPBACK, Server, free_port, http_get
from scripts.worker import RDVI


class HttpServer(Server):
    def __init__(self, folder: Path, *flags: object, program: list[str] = RDVI) -> None:
        self.port = free_port()
        self.url = f"http://{LOOPBACK}:{self.port}"
        command = [*program, "serve", "--port", self.port, *flags]
        super().__init__(
            command, folder / "serve.log", lambda: http_get(self.port, "/readyz")[0] > 0
        )
