"""How exactly, how cheaply and how promptly the fleet paces."""

import json
import time
import urllib.request
from contextlib import ExitStack
from statistics import median

from rig import INBOX, RESULTS, UNLIMITED, Rig, cpu_seconds, fresh

SET_RATE = 2000


def workers() -> None:
    for name, limits in ("a set rate", UNLIMITED | {"credits_per_second": SET_RATE}), ("flat out", UNLIMITED):
        for count in (1, 8, 32):
            with fresh() as rig:
                rig.nginx(1000)
                rig.fleet(count, limits)
                rig.cli("submit", rig.tasks(400_000))
                time.sleep(1)
                cpu, done, began = cpu_seconds(rig.server), rig.count("succeeded"), time.monotonic()
                time.sleep(10)
                done = rig.count("succeeded") - done
                speed, cpu = done / (time.monotonic() - began), cpu_seconds(rig.server) - cpu
                print(f"{name}, {count} workers: {speed:,.0f} tasks/s, {cpu / done * 1e6:.0f} µs of Redis CPU a task")


def round_trips_ms(rig: Rig, priority: int, times: int) -> list[float]:
    """From a task's XADD to its result, by Redis's clock. The call itself starts sooner."""
    spans = []
    for _ in range(times):
        time.sleep(0.137)
        entry = rig.redis.xadd(INBOX, {"endpoint": "google/search", "payload": '{"q":"now"}', "priority": priority})
        sent = int(entry.split(b"-")[0])
        position = f"{sent - 1}-0"
        found: list[bytes] = []
        while not found:
            results = rig.redis.xread({RESULTS: position}, count=100, block=0)[0][1]
            position, found = results[-1][0], [at for at, result in results if result[b"id"] == entry]
        spans.append(float(int(found[0].split(b"-")[0]) - sent))
    return spans


def idle() -> None:
    with fresh() as rig:
        rig.nginx(1000)
        fleet = [rig.server, *rig.fleet(8, UNLIMITED)]
        time.sleep(2)
        before = sum(map(cpu_seconds, fleet))
        time.sleep(20)
        share = (sum(map(cpu_seconds, fleet)) - before) / 20
        spans = round_trips_ms(rig, 1, 50)
        print(
            f"8 workers, the coordinator and Redis: {share:.2%} of a core; "
            f"a new task is done in {median(spans):.0f} ms at the median, {max(spans):.0f} at most"
        )


def books_at(rig: Rig, moment: float) -> dict[str, int]:
    time.sleep(max(0, moment - time.monotonic()))
    with urllib.request.urlopen(f"{rig.provider}/sandbox/books") as reply:
        return dict(json.load(reply))


def hidden() -> None:
    """All at once, since none loads the machine. The start, at four times the limit, counts."""
    seconds = 300
    with ExitStack() as stack:
        starts = []
        # At 15 a second one throttle is 0.02%, so that case is run three times.
        for limit in 500, 15, 15, 15:
            rig = stack.enter_context(fresh())
            rig.sandbox("--credit-limit", str(limit))
            rig.fleet(4, {"credits_per_second": 4 * limit, "concurrency": 64})
            rig.cli("submit", rig.tasks(limit * (seconds + 30)))
            starts.append((rig, limit, time.monotonic()))
        early = [books_at(rig, began + 10)["throttled"] for rig, _, began in starts]
        for (rig, limit, began), at_first in zip(starts, early):
            books = books_at(rig, began + seconds)
            print(
                f"a hidden limit of {limit}/s: {books['served'] / limit / seconds:.1%} used, "
                f"{books['throttled'] / books['calls']:.3%} throttled ({books['throttled']} calls, {at_first} in the first 10 s)"
            )
