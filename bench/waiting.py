"""What jobs that wait for credits cost Redis, as its CPU time while nothing else happens."""

import json
import time
from collections.abc import Callable
from typing import Any

from rig import INBOX, UNLIMITED, Rig, cpu_seconds, fresh, judge, scaled, wait_for

JOBS, TASKS, SECONDS, PAGES = scaled(100), 100, scaled(20), 10
# nginx sends a byte a second, so that a call stays open. The balance comes at once.
SLOW_REPLIES = "map $uri $pace { default 1; ~^/account 0; } limit_rate $pace;"
PATIENT = {"request": "10m"}


def allowance(daily: int) -> dict[str, Any]:
    return {"by_tag": {"client": {"acme": {"daily": daily}}}}


def send(rig: Rig, job: str, count: int, policy: str, priority: int) -> None:
    """Returns once the job has been admitted."""
    task = {"job": job, "endpoint": "google/search", "pages": PAGES, "priority": priority, "tags": '{"client":"acme"}'}
    with rig.redis.pipeline(transaction=False) as pipeline:
        for n in range(count):
            pipeline.xadd(INBOX, task | {"payload": json.dumps({"q": f"{job} {n}"})})
        pipeline.xadd(INBOX, {"job": job, "start": count, "policy": policy})
        pipeline.execute()
    wait_for(job, lambda: rig.redis.hget(f"cf:{{default}}:job:{job}", "state") == b"running")


def strict_jobs_at_an_allowance(rig: Rig) -> None:
    """The allowance is added once they have been admitted."""
    rig.fleet(1, UNLIMITED)
    rig.cli("pause")
    for n in range(JOBS):
        send(rig, f"job{n}", TASKS, "strict", n % 4)
    rig.configure(UNLIMITED, budget=allowance(0))
    wait_for("the allowance", lambda: rig.redis.hget("cf:{default}:settings", "allowance_tags"))
    rig.cli("resume")


def behind_an_open_call(budget: dict[str, Any]) -> Callable[[Rig], None]:
    """One task's pages have reserved the whole budget, and may leave some of it to the `degrade` jobs."""

    def arrange(rig: Rig) -> None:
        rig.fleet(1, UNLIMITED, budget=budget, timeouts=PATIENT)
        send(rig, "holder", 1, "strict", 0)
        for n in range(JOBS):
            send(rig, f"job{n}", TASKS, "degrade", n % 4)

    return arrange


CASES = {
    "strict jobs at an allowance": strict_jobs_at_an_allowance,
    "degrade jobs at an allowance": behind_an_open_call(allowance(PAGES)),
    "degrade jobs at an allowance and a daily cap": behind_an_open_call({"daily": PAGES} | allowance(PAGES)),
}


def share_of_a_core(arrange: Callable[[Rig], None]) -> float:
    with fresh() as rig:
        rig.nginx(1000, definitions=SLOW_REPLIES)
        arrange(rig)
        wait_for("all to wait", lambda: not rig.redis.exists("cf:{default}:tiers", "cf:{default}:short"))
        before, began = cpu_seconds(rig.server), time.monotonic()
        time.sleep(SECONDS)
        share = (cpu_seconds(rig.server) - before) / (time.monotonic() - began)
        if (left := rig.count("open") - rig.count("in_flight")) != JOBS * TASKS:
            raise AssertionError(f"{left} of {JOBS * TASKS} tasks were still waiting")
    return share


def waiting() -> None:
    for name, arrange in CASES.items():
        share = share_of_a_core(arrange)
        print(f"{JOBS} {name}: Redis uses {share:.1%} of a core")
        judge("under 5%", share < 0.05)
