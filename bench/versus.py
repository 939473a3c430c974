"""Throughput beside BullMQ, from the start of the producer to the last result."""

import time
from collections.abc import Callable
from statistics import median

from rig import CREDITFLEET, ROOT, UNLIMITED, Rig, cpu_seconds, fresh, wait_for

BULLMQ = str(ROOT / "bench/target/release/bullmq-bench")
TASKS, ROUNDS = 100_000, 5


def timed(rig: Rig, producer: list[str], is_done: Callable[[], bool]) -> tuple[float, float]:
    """Tasks a second, and microseconds of Redis's CPU a task."""
    cpu, began = cpu_seconds(rig.server), time.monotonic()
    rig.spawn(*producer)
    wait_for("the last result", is_done)
    return TASKS / (time.monotonic() - began), (cpu_seconds(rig.server) - cpu) / TASKS * 1e6


def creditfleet(rig: Rig, file: str) -> tuple[float, float]:
    rig.fleet(1, UNLIMITED)
    return timed(rig, [CREDITFLEET, "submit", file], lambda: rig.is_stored(TASKS))


def bullmq(rig: Rig, file: str) -> tuple[float, float]:
    rig.spawn(BULLMQ, rig.url, "work", f"{rig.provider}/google/search", str(UNLIMITED["concurrency"]))
    wait_for("the worker", lambda: rig.redis.info("clients")["blocked_clients"])
    return timed(rig, [BULLMQ, rig.url, "produce", file], lambda: rig.redis.zcard("bull:bench:completed") >= TASKS)


def versus() -> None:
    rounds: dict[str, list[tuple[float, float]]] = {"creditfleet": [], "bullmq": []}
    for _ in range(ROUNDS):
        for side in (creditfleet, bullmq):
            with fresh() as rig:
                rig.nginx(1000)
                rounds[side.__name__].append(side(rig, rig.tasks(TASKS)))
    medians = []
    for name, figures in rounds.items():
        speeds, costs = zip(*figures)
        medians.append((median(speeds), median(costs)))
        print(
            f"{name}: {median(speeds):,.0f} tasks/s ({min(speeds):,.0f} to {max(speeds):,.0f}), "
            f"{median(costs):.0f} µs of Redis CPU a task ({min(costs):.0f} to {max(costs):.0f})"
        )
    ours, theirs = medians
    print(f"{ours[0] / theirs[0]:.2f} times the speed, at {ours[1] / theirs[1]:.2f} of the Redis CPU")
