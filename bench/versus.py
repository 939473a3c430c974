"""Throughput beside BullMQ, from the first enqueue to the last result."""

import time
from collections.abc import Callable
from statistics import median

from rig import CREDITFLEET, ROOT, UNLIMITED, Rig, cpu_seconds, fresh, wait_for

BULLMQ = str(ROOT / "bench/target/release/bullmq-bench")
TASKS, ROUNDS = 100_000, 5


def writes(rig: Rig) -> int:
    """Both queues add to a stream with every task."""
    return int(rig.redis.info("commandstats").get("cmdstat_xadd", {}).get("calls", 0))


def timed(rig: Rig, producer: list[str], is_done: Callable[[], bool]) -> tuple[float, float]:
    """Tasks a second, and microseconds of Redis's CPU a task."""
    cpu, changes = cpu_seconds(rig.server), writes(rig)
    rig.spawn(*producer)
    wait_for("the first enqueue", lambda: writes(rig) > changes, every=0.002)
    began = time.monotonic()
    wait_for("the last result", is_done)
    return TASKS / (time.monotonic() - began), (cpu_seconds(rig.server) - cpu) / TASKS * 1e6


def creditfleet(rig: Rig, file: str) -> tuple[float, float]:
    rig.fleet(1, UNLIMITED)
    return timed(rig, [BULLMQ, rig.url, "xadd", file], lambda: rig.is_stored(TASKS))


def creditfleet_as_one_job(rig: Rig, file: str) -> tuple[float, float]:
    """No call leaves until the whole job has arrived and is reserved."""
    rig.fleet(1, UNLIMITED)
    return timed(rig, [CREDITFLEET, "submit", file], lambda: rig.is_stored(TASKS))


def bullmq(rig: Rig, file: str) -> tuple[float, float]:
    rig.spawn(BULLMQ, rig.url, "work", f"{rig.provider}/google/search", str(UNLIMITED["concurrency"]))
    wait_for("the worker", lambda: rig.redis.info("clients")["blocked_clients"])
    return timed(rig, [BULLMQ, rig.url, "produce", file], lambda: rig.redis.zcard("bull:bench:completed") >= TASKS)


def versus() -> None:
    sides = (bullmq, creditfleet, creditfleet_as_one_job)
    rounds: dict[str, list[tuple[float, float]]] = {side.__name__: [] for side in sides}
    for _ in range(ROUNDS):
        for side in sides:
            with fresh() as rig:
                rig.nginx(1000)
                rounds[side.__name__].append(side(rig, rig.tasks(TASKS)))
    their_speed, their_cost = map(median, zip(*rounds["bullmq"]))
    for name, figures in rounds.items():
        speeds, costs = zip(*figures)
        print(
            f"{name}: {median(speeds):,.0f} tasks/s ({min(speeds):,.0f} to {max(speeds):,.0f}), "
            f"{median(speeds) / their_speed:.2f} times BullMQ's; {median(costs):.0f} µs of Redis CPU a task "
            f"({min(costs):.0f} to {max(costs):.0f}), {median(costs) / their_cost:.2f} times"
        )
