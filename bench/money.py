"""Credits billed ÷ the least possible, for an agency's clients who all submit their keywords at once.

The bill is the sandbox's own figure. The least possible comes from reading every keyword's pages from a second
sandbox, with no fleet: each page counts once, up to the one with the site, the first empty one or the tenth.
An empty page counts twice, since one look at it proves nothing. The fleet's sandbox wraps its links, and in the rank
checks gives a few pages empty at first.
The positions that the fleet reports are checked against the same pages.
"""

import json
import random
import urllib.request
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from rig import UNLIMITED, Rig, fresh, judge, scaled

CLIENTS, KEYWORDS_EACH, PAGES = 20, scaled(1000), 10
# On average, how many clients have a keyword on their lists where those overlap.
SHARED_BY = 2.5
# The sandbox ranks these.
SITES = ("example.com", "example.org", "example.net")


class Search(NamedTuple):
    pages: int
    position: int | None
    ends_empty: bool = False


def hosts_by_page(provider: Rig, keyword: str) -> list[list[str]]:
    payloads = json.dumps([{"q": keyword, "page": page + 1} for page in range(PAGES)]).encode()
    with urllib.request.urlopen(f"{provider.provider}/google/search/batch", payloads) as reply:
        return [[urlsplit(hit["link"]).netloc for hit in page["organic"]] for page in json.load(reply)]


def search(pages: list[list[str]], site: str) -> Search:
    seen: list[str] = []
    for number, hosts in enumerate(pages, 1):
        seen += hosts
        if site in hosts or not hosts:
            return Search(number, seen.index(site) + 1 if hosts else None, not hosts)
    return Search(len(pages), None)


def client_lists(overlap: bool) -> list[list[Any]]:
    dice, pool = random.Random(1), range(round(CLIENTS * KEYWORDS_EACH / SHARED_BY))
    lists = []
    for client in range(CLIENTS):
        own = range(client * KEYWORDS_EACH, (client + 1) * KEYWORDS_EACH)
        tags = {"client": f"client-{client}", "site": SITES[client % len(SITES)]}
        numbers = dice.sample(pool, KEYWORDS_EACH) if overlap else own
        lists.append([{"id": f"{client}-{n}", "payload": {"q": f"best coffee {n}"}, "tags": tags} for n in numbers])
    return lists


def searches_due(tasks: list[Any]) -> dict[str, Search]:
    with fresh() as provider:
        provider.sandbox("--latency", "0s")
        pages = {keyword: hosts_by_page(provider, keyword) for keyword in {task["payload"]["q"] for task in tasks}}
    return {task["id"]: search(pages[task["payload"]["q"]], task["tags"]["site"]) for task in tasks}


def bought(lists: list[list[Any]], empty_share: float, *flags: str) -> tuple[Any, dict[str, int]]:
    """The provider's books, and the position of each site that was found."""
    with fresh() as rig:
        rig.sandbox("--wrap-links", "--empty-share", str(empty_share))
        rig.fleet(2, UNLIMITED)
        rig.cli("pause")
        for client, tasks in enumerate(lists):
            rig.cli("submit", rig.task_file(tasks), "--job", f"client-{client}", "--endpoint", "google/search", *flags)
        rig.cli("resume")
        rig.finish()
        found = "SELECT COALESCE(parent, id), found_at FROM results JOIN result_details ON seq = result_seq"
        return rig.books(), dict(rig.sql(f"{found} WHERE stopped = 'found'"))


def compare(name: str, overlap: bool, ranks: bool) -> float:
    lists = client_lists(overlap)
    tasks = [task for tasks in lists for task in tasks]
    due = searches_due(tasks) if ranks else {task["id"]: Search(1, None) for task in tasks}
    least = len({(task["payload"]["q"], page) for task in tasks for page in range(due[task["id"]].pages)})
    paging = ("--pages", str(PAGES), "--rank", "{tag.site}") if ranks else ()
    books, positions = bought(lists, 0.01 if ranks else 0, "--reuse", "6h", *paging)
    least += len({task["payload"]["q"] for task in tasks if due[task["id"]].ends_empty}) + books["emptied"]
    billed = books["billed"]
    if positions != {task: each.position for task, each in due.items() if each.position}:
        raise AssertionError(f"{name}: the fleet's positions are not those in the provider's pages")
    print(
        f"{name}: {billed:,} credits billed ÷ {least:,} at least = {billed / least:.4f}; "
        f"every call for {len(tasks):,} keywords would cost {len(tasks) * (PAGES if ranks else 1):,}",
        flush=True,
    )
    return billed / least


def money() -> None:
    ratios = [
        compare("overlapping client lists", overlap=True, ranks=False),
        compare("rank tracking to ten pages", overlap=False, ranks=True),
        compare("both together", overlap=True, ranks=True),
    ]
    judge("the bill is the least possible", set(ratios) == {1})
