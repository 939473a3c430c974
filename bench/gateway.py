"""What the gateway adds to a call, what waiting callers cost, and its speed beside LiteLLM's proxy.

GATEWAY_CALLS, GATEWAY_CROWD and GATEWAY_SECONDS set the sizes. LITELLM_VENV names a venv that has the proxy.
"""

import asyncio
import json
import os
import resource
import socket
import subprocess
import sys
import time
from pathlib import Path
from statistics import median, quantiles
from typing import Any

from rig import (
    INBOX,
    RESULTS,
    ROOT,
    UNLIMITED,
    Process,
    Rig,
    free_port,
    fresh,
    judge,
    peak_megabytes,
    wait_for,
    wait_for_port,
)

CALLS = int(os.environ.get("GATEWAY_CALLS", "2000"))
CROWD = int(os.environ.get("GATEWAY_CROWD", "2000"))
SECONDS = float(os.environ.get("GATEWAY_SECONDS", "15"))
LITELLM_VENV = Path(os.environ.get("LITELLM_VENV", ROOT / "target/litellm"))
CALLERS = 64
SEARCH = {"q": "best coffee", "gl": "us"}
CHAT = {"model": "small-1", "max_tokens": 100, "messages": [{"role": "user", "content": "Name a good coffee."}]}


def start_gateway(rig: Rig, **config: Any) -> tuple[Process, int, str]:
    """The gateway, its port and a key. `config` is laid over the rig's."""
    port, file = free_port(), rig.folder / "creditfleet.yaml"
    rig.configure(UNLIMITED)
    section = {"listen": f"127.0.0.1:{port}", "max_open_requests": max(CROWD, CALLERS)}
    file.write_text(json.dumps(json.loads(file.read_text()) | config | {"gateway": section}))
    key = rig.cli("keys", "create", "bench")
    gateway = rig.spawn(rig.binary, "gateway")
    wait_for_port(port)
    return gateway, port, key.decode().strip()


def start(rig: Rig, *roles: str) -> None:
    for role in roles:
        rig.spawn(rig.binary, role)


def request(path: str, key: str, payload: object) -> bytes:
    body = json.dumps(payload)
    head = f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {key}\r\nContent-Type: application/json"
    return f"{head}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()


def body_length(head: bytes) -> int:
    """Fails unless the reply is a success."""
    if not head.startswith(b"HTTP/1.1 200"):
        raise AssertionError(head.decode())
    return int(head.lower().split(b"content-length: ")[1].split(b"\r\n")[0])


def read_reply(caller: socket.socket) -> None:
    head, _, body = caller.recv(1 << 16).partition(b"\r\n\r\n")
    caller.recv(body_length(head) - len(body), socket.MSG_WAITALL)


def command(*words: str) -> bytes:
    return "".join([f"*{len(words)}\r\n", *(f"${len(word)}\r\n{word}\r\n" for word in words)]).encode()


def latency() -> None:
    """The two kinds of call take turns, each on a bare socket, with the fleet idle in between."""
    with fresh() as rig:
        rig.nginx(1000)
        _, port, key = start_gateway(rig)
        start(rig, "coordinator", "worker")
        task = command("XADD", INBOX, "*", "endpoint", "google/search", "payload", json.dumps(SEARCH))
        direct, through = [], []
        with (
            socket.create_connection(("127.0.0.1", port)) as caller,
            socket.create_connection(("127.0.0.1", int(rig.url.rsplit(":", 1)[1]))) as producer,
        ):
            for _ in range(CALLS):
                time.sleep(0.003)
                began = time.perf_counter()
                caller.sendall(request("/google/search", key, SEARCH))
                read_reply(caller)
                through.append(time.perf_counter() - began)

                time.sleep(0.003)
                began, read = time.perf_counter(), b""
                producer.sendall(task + command("XREAD", "BLOCK", "0", "STREAMS", RESULTS, "$"))
                while b"succeeded" not in read:
                    read += producer.recv(1 << 16)
                direct.append(time.perf_counter() - began)
    direct_ms, through_ms = median(direct) * 1000, median(through) * 1000
    print(f"median of {CALLS:,} calls: {direct_ms:.2f} ms from XADD to result, {through_ms:.2f} ms through the gateway")
    judge(f"at most 2 ms more ({through_ms - direct_ms:.2f} ms)", through_ms - direct_ms <= 2)


def crowd() -> None:
    """The callers wait because no worker runs. Then one starts, and all are answered."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with fresh() as rig:
        rig.nginx(1000)
        gateway, port, key = start_gateway(rig)
        callers: list[socket.socket] = []

        def connections_with(waiting: int) -> int:
            while len(callers) < waiting:
                callers.append(socket.create_connection(("127.0.0.1", port)))
                callers[-1].sendall(request("/google/search", key, SEARCH))
            wait_for("the tasks", lambda: rig.redis.xlen(INBOX) == waiting)
            # One is the benchmark's own.
            return len(rig.redis.client_list()) - 1

        few, many = connections_with(1), connections_with(CROWD)
        start(rig, "coordinator", "worker")
        for caller in callers:
            with caller:
                read_reply(caller)
        megabytes = peak_megabytes(gateway)
    print(f"{CROWD:,} callers waiting, then answered: {megabytes:.0f} MB, {many} Redis connections ({few} with one)")
    judge("under 200 MB, on a fixed number of connections", megabytes < 200 and many == few)


async def load(port: int, key: str, seconds: float) -> list[float]:
    """How long each call took, of callers who each send the next as soon as they have an answer."""
    took, call, end = [], request("/chat/completions", key, CHAT), time.perf_counter() + seconds

    async def caller() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while (began := time.perf_counter()) < end:
            writer.write(call)
            await reader.readexactly(body_length(await reader.readuntil(b"\r\n\r\n")))
            took.append(time.perf_counter() - began)
        writer.close()

    await asyncio.gather(*(caller() for _ in range(CALLERS)))
    return took


def report(name: str, port: int, key: str) -> tuple[float, float, float]:
    """Calls a second, and the median and 99th percentile of their times."""
    asyncio.run(load(port, key, SECONDS / 5))
    began = time.perf_counter()
    took = asyncio.run(load(port, key, SECONDS))
    speed, slowest = len(took) / (time.perf_counter() - began), quantiles(took, n=100)[98]
    print(f"{name}: {speed:,.0f} calls/s, median {median(took) * 1e3:.1f} ms, 99th percentile {slowest * 1e3:.1f} ms")
    return speed, median(took), slowest


def start_litellm(rig: Rig) -> int:
    """One process with no database, so it checks only its master key and keeps no books."""
    program = str(LITELLM_VENV / "bin/litellm")
    if not os.path.exists(program):
        subprocess.run([sys.executable, "-m", "venv", LITELLM_VENV], check=True)
        subprocess.run([LITELLM_VENV / "bin/pip", "install", "--quiet", "litellm[proxy]"], check=True)
    model = {"model": "openai/small-1", "api_base": f"{rig.provider}/v1", "api_key": "bench-key"}
    config = {
        "model_list": [{"model_name": "small-1", "litellm_params": model}],
        "litellm_settings": {"telemetry": False},
        "general_settings": {"master_key": "sk-bench"},
    }
    (rig.folder / "litellm.yaml").write_text(json.dumps(config))
    # It would otherwise fetch these from the internet.
    lists = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES")
    offline = [f"LITELLM_LOCAL_{name}=True" for name in lists]
    port = free_port()
    flags = ("--config", "litellm.yaml", "--host", "127.0.0.1", "--port", str(port), "--telemetry", "False")
    proxy = rig.spawn("env", *offline, "LITELLM_LOG=ERROR", "NO_PROXY=127.0.0.1", program, *flags)

    def is_up() -> bool:
        if proxy.poll() is not None:
            raise ChildProcessError("LiteLLM's proxy has stopped")
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    wait_for("LiteLLM's proxy", is_up, every=0.2)
    return port


def litellm() -> None:
    """Both pass the same chat requests to the sandbox, which answers at once."""
    with fresh() as rig:
        rig.sandbox("--latency", "0s")
        _, port, key = start_gateway(rig, provider="sandbox")
        start(rig, "coordinator", "worker")
        ours = report(f"the gateway, {CALLERS} callers", port, key)
    with fresh() as rig:
        rig.sandbox("--latency", "0s")
        theirs = report(f"LiteLLM's proxy, {CALLERS} callers", start_litellm(rig), "sk-bench")
    times, sooner = ours[0] / theirs[0], ours[1] < theirs[1] and ours[2] < theirs[2]
    judge(f"at least 5 times its calls a second ({times:.0f}), and sooner at both points", times >= 5 and sooner)


PARTS = {f"gateway.{part.__name__}": part for part in (latency, crowd, litellm)}


def gateway() -> None:
    for part in PARTS.values():
        part()
