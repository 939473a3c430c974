"""How long it takes to cancel a gateway's call, behind a short queue and behind a long one.

No worker runs. The queue is of the same key's calls, so the one that is cancelled is the last of their lane.
"""

import json
import socket
import time
from statistics import median

from gateway import SEARCH, request, start, start_gateway
from rig import INBOX, RESULTS, Rig, fresh, judge, scaled, wait_for

FEW, MANY, CALLS, GROUP = scaled(1000), scaled(500_000), 50, 5000


def hang_up(rig: Rig, port: int, key: str) -> tuple[float, str]:
    """Returns the seconds from hanging up until the task has its result, and the task's id."""
    ahead = rig.count("open")
    with socket.create_connection(("127.0.0.1", port)) as caller:
        caller.sendall(request("/google/search", key, SEARCH))
        wait_for("the call to wait", lambda: rig.count("open") > ahead)
        time.sleep(0.02)
        last = next((entry for entry, _ in rig.redis.xrevrange(RESULTS, count=1)), "0")
        began = time.perf_counter()
    [(_, [(_, result)])] = rig.redis.xread({RESULTS: last}, block=0)
    seconds = time.perf_counter() - began
    if result[b"status"] != b"cancelled":
        raise AssertionError(result)
    return seconds, result[b"id"].decode()


def fill(rig: Rig, key_id: str, length: int) -> None:
    task = {"endpoint": "google/search", "payload": json.dumps(SEARCH)}
    while (ahead := rig.count("open")) < length:
        with rig.redis.pipeline(transaction=False) as pipeline:
            for n in range(ahead, min(length, ahead + GROUP)):
                pipeline.xadd(INBOX, task | {"id": f"{key_id}-{n:032x}"})
            pipeline.execute()
        wait_for("the inbox", lambda: rig.redis.xlen(INBOX) == 0)


def cancelling() -> None:
    with fresh() as rig:
        rig.nginx(1000)
        _, port, key = start_gateway(rig)
        start(rig, "coordinator")
        key_id, medians = hang_up(rig, port, key)[1].split("-")[0], []
        for length in FEW, MANY:
            fill(rig, key_id, length)
            medians.append(median(hang_up(rig, port, key)[0] for _ in range(CALLS)))
            print(f"behind {length:,} tasks: {medians[-1] * 1000:.2f} ms at the median of {CALLS}")
    judge(f"at most twice as long ({medians[1] / medians[0]:.2f})", medians[1] <= 2 * medians[0])
