"""Prints the next COUNT results, through a consumer group:  consume.py COUNT"""

import json
import os
import sys
from typing import Any

import redis

RESULTS = "cf:{default}:results"
GROUP = "example"


def show(result: dict[bytes, bytes]) -> None:
    keyword = json.loads(result[b"payload"])["q"]
    if result[b"status"] == b"succeeded":
        print(keyword, "succeeded:", json.loads(result[b"body"])["organic"][0]["link"])
    else:
        print(keyword, "has no data:", result[b"detail"].decode())


def main(count: int) -> None:
    client = redis.Redis.from_url(os.environ.get("REDIS_URL", "redis://127.0.0.1"))
    try:
        client.xgroup_create(RESULTS, GROUP, id="0", mkstream=True)
    except redis.ResponseError as error:
        if "BUSYGROUP" not in str(error):
            raise
    while count > 0:
        streams: Any = client.xreadgroup(GROUP, "python", {RESULTS: ">"}, count=count, block=1000)
        for _, entries in streams:
            for entry, result in entries:
                show(result)
                client.xack(RESULTS, GROUP, entry)
                count -= 1


if __name__ == "__main__":
    main(int(sys.argv[1]))
