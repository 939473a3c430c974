"""Sends one search for each keyword, as one job:  produce.py JOB KEYWORD..."""

import json
import os
import sys

import redis

INBOX = "cf:{default}:inbox"


def main(job: str, keywords: list[str]) -> None:
    client = redis.Redis.from_url(os.environ.get("REDIS_URL", "redis://127.0.0.1"))
    pipe = client.pipeline(transaction=False)
    for number, keyword in enumerate(keywords):
        # With ids, sending the job again after a lost connection repeats no task.
        payload = json.dumps({"q": keyword})
        pipe.xadd(INBOX, {"job": job, "id": number, "endpoint": "google/search", "payload": payload})
    pipe.xadd(INBOX, {"job": job, "start": len(keywords)})
    pipe.execute()


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
