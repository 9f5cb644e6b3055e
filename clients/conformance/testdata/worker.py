"""Performs the steps of the conformance suite."""

from __future__ import annotations

import os
import re
import sys
import time
from typing import Any

import scheduld

files = [open(os.devnull) for _ in range(1100 if "many-files" in sys.argv else 0)]
worker = scheduld.connect()
notes: list[Any] = []
counted = 0


def await_file(name: str) -> None:
    print("awaiting", name, flush=True)
    while not os.path.exists(name):
        time.sleep(0.002)


def start(step: Any) -> scheduld.Pending[Any]:
    do, to, timeout = step["do"], step["to"], step.get("seconds")
    if do == "task":
        return worker.start_task(to, step.get("value"), timeout)
    if do == "query":
        return worker.start_query(to, step["sql"], step.get("args", []), timeout)
    if do == "transaction":
        return worker.start_transaction(to, [(s["sql"], s.get("args", [])) for s in step["steps"]], timeout)
    return worker.start_redis(to, step.get("args") or [s["args"] for s in step["steps"]], timeout)


def tick(step: Any, message: scheduld.Message) -> None:
    left = step["count"]

    def on_tick(tick: scheduld.Tick) -> None:
        nonlocal left
        notes.append({"slot": tick.slot, "missed": tick.missed})
        left -= 1
        try:
            perform(step["value"], message)
        finally:
            if left == 0:
                worker.clear(tick.timer)
                print("cleared", flush=True)

    worker.tick(step["seconds"], on_tick)


def perform_in_child(step: Any, message: scheduld.Message) -> Any:
    """Return the child's exit status. The child leaves the handler without exiting."""
    pid = os.fork()
    if pid == 0:
        return perform(step, message)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def handle_row(row: dict[str, Any], task: scheduld.Message) -> None:
    if task.data["label"]:
        print("row of", task.data["table"], "with", task.data["label"], flush=True)
    perform(row, task)


def perform(step: Any, message: scheduld.Message) -> Any:
    global counted
    do, to, value = step["do"], step.get("to"), step.get("value")
    if do == "echo":
        return value
    elif do == "who":
        return [worker.process, worker.instance, message.sender, message.slot is not None]
    elif do == "steps":
        return [perform(each, message) for each in step["steps"]]
    elif do == "note":
        notes.append(value)
    elif do == "remember":
        notes.append(perform(value, message))
    elif do == "notes":
        return notes
    elif do == "count":
        counted += step["count"]
        return counted
    elif do == "print":
        print(value, flush=True)
    elif do == "throw":
        raise RuntimeError(value)
    elif do == "refuse":
        raise scheduld.WorkerError("refused", value)
    elif do == "catch":
        try:
            perform(value, message)
        except scheduld.WorkerError as error:
            return error.code
    elif do == "unencodable":
        return float("nan")
    elif do == "text":
        return "x" * step["count"]
    elif do == "await":
        await_file(value)
    elif do == "sleep":
        time.sleep(0 if os.path.exists("skip-sleeps") else step["seconds"])
    elif do == "crash":
        os._exit(9)
    elif do == "throw-long":
        raise RuntimeError("x" * step["count"])
    elif do == "fork":
        return perform_in_child(value, message)
    elif do == "spin":
        re.match("(a*)*b", "a" * 100)
    elif do == "shell":
        return os.system(value) == 0
    elif do == "send":
        worker.send(to, value)
    elif do == "flood":
        with worker.batch():
            for _ in range(step["count"]):
                worker.send(to, value)
    elif do == "broadcast":
        return worker.broadcast(value, to, step.get("seconds"))
    elif do == "tick":
        tick(step, message)
    elif do == "after":
        return worker.after(step.get("seconds", 0), lambda _: perform(value, message))
    elif do == "clear":
        worker.clear(perform(value, message))
    elif do == "parallel":
        return [pending.wait() for pending in [start(each) for each in step["steps"]]]
    else:
        return start(step).wait()


if "bare" not in sys.argv:
    worker.on_task(lambda task: perform(task.data, task))
    worker.on_message(lambda message: perform(message.data, message))
    worker.on_reload(lambda generation: notes.append(generation))
if "rows" in sys.argv:
    worker.on_row(handle_row)
worker.run()
if "lingering" in sys.argv:
    await_file("exit")
print("cleaned up")
