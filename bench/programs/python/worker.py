import json
import sys
import time
from pathlib import Path

from stamp import stamp

sys.path.insert(0, str(Path(__file__).parents[3] / "clients" / "python"))
import scheduld

QUERY = "SELECT * FROM events WHERE id <= ?"

worker = scheduld.connect()
role = sys.argv[1]
payload = json.loads(sys.argv[4]) if len(sys.argv) > 4 else None
count = 0
seconds = []


def count_message(_):
    global count
    count += 1


def timed(work):
    start = time.perf_counter()
    reply = work()
    seconds.append(time.perf_counter() - start)
    return reply


def send_all(n):
    with worker.batch():
        for _ in range(n):
            worker.send("sink/0", payload)
    return worker.task("sink/0", "count")


DRIVERS = {
    "messages": lambda n: timed(lambda: send_all(n)),
    "tasks": lambda n: sum(timed(lambda: worker.task("sink/0", payload)) == payload for _ in range(n)),
    "broadcasts": lambda n: sum(len(timed(lambda: worker.broadcast(payload, to="sink"))["acked"]) for _ in range(n)),
    "query": lambda n: sum(len(timed(lambda: worker.query("source", QUERY, [payload]))["rows"]) for _ in range(n)),
    "redis": lambda n: sum(len(timed(lambda: worker.redis("cache", ["LRANGE", "list", 0, payload - 1]))) for _ in range(n)),
}


def drive(_):
    worker.task("sink/0", payload)
    counted = DRIVERS[role](int(sys.argv[2]))
    Path(sys.argv[3]).write_text(json.dumps({"seconds": seconds, "count": counted}) + "\n")


def stamp_after(delay):
    worker.after(delay, lambda tick: (stamp(tick.slot), stamp_after(delay)))


if role == "sink":
    worker.on_message(count_message)
    worker.on_task(lambda task: count if task.data == "count" else task.data)
elif role == "stamp":
    worker.on_task(lambda task: stamp(task.slot))
elif role == "tick":
    worker.tick(int(sys.argv[2]) / 1000, lambda tick: stamp(tick.slot))
elif role == "after":
    stamp_after(int(sys.argv[2]) / 1000)
else:
    worker.after(0.001, drive)
worker.run()
