"""Follows the Compose commands of docs/deployment.md in a copy of the files that they need."""

import json
import os
import re
import shutil
import subprocess
import tempfile
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from compose import PROGRAM, ROOT, wait_for

SECRETS = ("CREDITFLEET_API_KEY", "REDIS_PASSWORD", "POSTGRES_PASSWORD", "DASHBOARD_TOKEN")
PORTS = ("DASHBOARD_PORT", "REDIS_PORT", "POSTGRES_PORT", "SANDBOX_PORT", "GATEWAY_PORTS")
TASKS = 10


def shell(folder: Path, script: str) -> str:
    """No key or base URL of the caller's gets through, and there is no terminal."""
    env = {name: value for name, value in os.environ.items() if name in ("PATH", "HOME") or "_IMAGE" in name}
    env |= dict.fromkeys(PORTS, "0") | {"COMPOSE_PROJECT_NAME": f"creditfleet-guide-{os.getpid()}"}
    env["EDITOR"] = "sh edit.sh"
    script = re.sub(r"docker compose (exec|run) ", r"docker compose \1 -T ", script)
    command = ["sh", "-ec", script.replace("docker compose", " ".join(PROGRAM))]
    done = subprocess.run(command, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if done.returncode != 0:
        raise ChildProcessError(f"{script} exited {done.returncode}: {(done.stdout + done.stderr).decode()[-2000:]}")
    return done.stdout.decode()


@contextmanager
def checkout(compose: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copytree(ROOT / "deploy", folder / "deploy")
        for path in ROOT.glob("docker-compose*.yml"):
            shutil.copy(path, folder)
        try:
            yield folder
        finally:
            shell(folder, f"{compose} down --volumes")


def rehearse(commands: str) -> None:
    compose = commands.split(" up ")[0]
    with checkout(compose) as folder:
        shell(folder, commands)
        address = shell(folder, f"{compose} port coordinator 8080").strip()
        request = urllib.request.Request(f"http://{address}/metrics", headers={"Authorization": "Bearer sandbox"})
        wait_for("eight workers", lambda: b"\ncreditfleet_workers 8" in urllib.request.urlopen(request).read())


def deploy(commands: str) -> None:
    """The reader's edits fill in the secrets, and the provider that they name is a sandbox."""
    with checkout("docker compose") as folder:
        sandbox = {"image": "${CREDITFLEET_IMAGE:-creditfleet:local}", "command": "sandbox --listen 0.0.0.0:8900"}
        (folder / "docker-compose.override.yml").write_text(json.dumps({"services": {"sandbox": sandbox}}))
        edits = [f"sed -i 's/^{name}=$/&rehearsal1234/' .env" for name in SECRETS]
        (folder / "edit.sh").write_text("\n".join([*edits, 'echo "base_url: http://sandbox:8900" >> "$1"']))
        tasks = ({"endpoint": "google/search", "payload": {"q": f"tea {n}"}} for n in range(TASKS))
        (folder / "tasks.jsonl").write_text("\n".join(map(json.dumps, tasks)))
        shell(folder, commands)
        results = "docker compose exec coordinator creditfleet results --status succeeded"
        wait_for("the results", lambda: len(shell(folder, results).splitlines()) == TASKS)


if __name__ == "__main__":
    rehearsal, real = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/deployment.md").read_text(), re.DOTALL)
    rehearse(rehearsal)
    deploy(real)
    print("Both fleets of the deployment guide work.")
