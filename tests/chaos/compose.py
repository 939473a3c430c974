"""A Compose fleet against a sandbox for each account, under a project name and ports of its own."""

import json
import os
import shutil
import subprocess
import time
import urllib.request
from collections import Counter
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
QUEUED, BATCHED = "google/search/queued", "chat/completions/queued"
CATALOG = {
    "google/search": Decimal(1),
    "google/maps/search": Decimal(2),
    "google/maps/detail": Decimal(3),
    QUEUED: Decimal("0.333333"),
    "web/scrape": Decimal(1),
    BATCHED: Decimal(0),  # It reports usage, and no charge.
}
# Each is a service in tests/chaos/docker-compose.yml.
ACCOUNTS = ("promo", "main", "spare")
# In request_log. A reply that comes after its call was given up replaces the `lost` row with a late one.
GIVEN_UP = "(outcome = 'lost' OR late = 1)"


def docker(*arguments: str, stdin: str = "") -> str:
    return output(["docker", *arguments], stdin=stdin)


def output(command: list[str], stdin: str = "", env: dict[str, str] | None = None) -> str:
    done = subprocess.run(command, input=stdin, env=env, cwd=ROOT, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise ChildProcessError(f"{' '.join(command)} exited {done.returncode}: {done.stderr[-2000:]}")
    return done.stdout


def logs(container: str) -> list[Any]:
    done = subprocess.run(["docker", "logs", container], capture_output=True, text=True, check=True)
    return [json.loads(line) for line in done.stderr.splitlines() if line.startswith("{")]


def wait_for(what: str, condition: Callable[[], object], seconds: float = 120) -> float:
    """Returns how long it took. A command that fails counts as "not yet"."""
    began, cause = time.monotonic(), ""
    while time.monotonic() - began < seconds:
        try:
            if condition():
                return time.monotonic() - began
        except OSError as error:
            cause = f" ({error})"
        time.sleep(0.2)
    raise TimeoutError(f"waited {seconds} s for {what}{cause}")


class Fleet:
    def __init__(self, settings: dict[str, str]) -> None:
        """`settings` are the variables of the Compose files."""
        self.project = f"creditfleet-chaos-{os.getpid()}"
        self.network = f"{self.project}_default"
        ports = {f"{service}_PORT": "0" for service in ("DASHBOARD", "REDIS", "POSTGRES")} | {"GATEWAY_PORTS": "0"}
        self.env = os.environ | ports | {"CREDITFLEET_API_KEY": ""} | settings
        self.sandboxes: dict[str, str] = {}

    def compose(self, *arguments: str) -> str:
        files = ["--env-file", "deploy/sandbox.env", "-f", "docker-compose.yml", "-f", "tests/chaos/docker-compose.yml"]
        return output([*PROGRAM, *files, "-p", self.project, *arguments], env=self.env)

    def scale(self, workers: int) -> None:
        """Also starts again whatever was killed."""
        self.compose("up", "-d", "--no-recreate", "--scale", f"worker={workers}", "--scale", "coordinator=2")
        self.sandboxes = {name: docker("port", self.containers(name)[0], "8900").strip() for name in ACCOUNTS}

    def containers(self, service: str) -> list[str]:
        project, role = f"project={self.project}", f"service={service}"
        return docker("ps", "-q", *(f"--filter=label=com.docker.compose.{label}" for label in (project, role))).split()

    def cli(self, *arguments: str, stdin: str = "") -> str:
        """Runs in the gateway's container, which has no key, and which no fault touches."""
        return docker("exec", "-i", self.containers("gateway")[0], "creditfleet", *arguments, stdin=stdin)

    def status(self) -> Any:
        return json.loads(self.cli("status", "--json"), parse_float=Decimal)

    def results(self, job: str, *flags: str) -> list[Any]:
        """Endpoints have their bare names, also those that the fleet chose."""
        lines = self.cli("results", job, *flags).replace('"endpoint":"sandbox:', '"endpoint":"').splitlines()
        return [json.loads(line, parse_float=Decimal) for line in lines]

    def books(self) -> Any:
        """The sums of the accounts' figures."""
        sums: Counter[str] = Counter()
        for books in map(self.books_of, ACCOUNTS):
            sums.update({name: figure for name, figure in books.items() if not isinstance(figure, list)})
        return sums

    def books_of(self, account: str) -> Any:
        return self.ask_sandbox(account, "sandbox/books")

    def ask_sandbox(self, account: str, path: str) -> Any:
        with urllib.request.urlopen(f"http://{self.sandboxes[account]}/{path}", timeout=10) as reply:
            return json.load(reply, parse_float=Decimal)

    def redis(self, *command: str) -> str:
        return docker("exec", self.containers("redis")[0], "redis-cli", *command).strip()

    def sql(self, query: str) -> str:
        return docker("exec", self.containers("postgres")[0], "psql", "-U", "creditfleet", "-Atc", query).strip()
