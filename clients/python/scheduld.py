"""The worker's side of scheduld's channel.

    worker = scheduld.connect()

    @worker.on_task
    def double(task):
        return task.data * 2

    worker.run()

A worker belongs to one thread. Durations are in seconds.
"""

from __future__ import annotations

import atexit
import inspect
import json
import os
import select
import signal
import socket
import stat
import struct
import sys
import threading
import time
import traceback
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Generic, NoReturn, TypedDict, TypeVar

__all__ = ["Acks", "Message", "Pending", "Result", "Tick", "Worker", "WorkerError", "connect"]

_CHANNEL_FD = 3
_MAX_DATA = (16 << 20) - 1024
_MAX_ERROR = 16 << 10
_MAX_ROW_ERROR = 1 << 10
_MAX_ROW_ERRORS = 2 << 20  # shared between the rows of a task, so that its reply fits in a line
_MAX_NESTING = 16
_MAX_READ_AHEAD = 1 << 20
_PROGRESS_INTERVAL = 0.01
_CHUNK = 64 << 10
_SEND_FLAGS = int(socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL)

_T = TypeVar("_T")
_Envelope = dict[str, Any]


class WorkerError(Exception):
    """The error of a call. Raise one in a handler to choose the task's error code."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


class _CallError(WorkerError):
    """Its code is about the call, so a handler that lets it escape does not answer with that."""


@dataclass
class Message:
    """A task or a message. The slot is a job's scheduled time, in RFC 3339."""

    data: Any
    sender: str
    slot: str | None


@dataclass
class Tick:
    """One firing of a timer, which stands for `missed` earlier ones too."""

    timer: int
    slot: str
    missed: int


class Acks(TypedDict):
    """The instances that a broadcast was meant for."""

    acked: list[str]
    missing: list[str]


class Result(TypedDict):
    """What a statement did."""

    rows: list[dict[str, Any]]
    affected: int
    insert_id: int | str


class Pending(Generic[_T]):
    """A call in flight."""

    def __init__(self, advance: Callable[[], bool]) -> None:
        self._advance = advance
        self._reply: _Envelope | None = None

    def wait(self) -> _T:
        """Return the call's result, or raise its error. Other handlers run meanwhile only if the call is a task."""
        while self._reply is None:
            if not self._advance():
                raise _closed()
        if error := self._reply.get("error"):
            raise _CallError(error["code"], error["message"])
        result: _T = self._reply.get("data")  # type: ignore[assignment]
        return result


_OnMessage = TypeVar("_OnMessage", bound=Callable[[Message], object])
_OnRow = TypeVar("_OnRow", bound=Callable[[dict[str, Any], Message], object])
_OnReload = TypeVar("_OnReload", bound=Callable[[int], object])
_Statements = Iterable[tuple[str, Sequence[Any]]]


def connect() -> Worker:
    """Take the channel. Call it once."""
    try:
        is_socket = stat.S_ISSOCK(os.fstat(_CHANNEL_FD).st_mode)
    except OSError:
        is_socket = False
    if "SCHEDULD_INSTANCE" not in os.environ:
        raise WorkerError("no_channel", "not started by scheduld: run this program as a [process] with worker = true")
    if not is_socket:
        raise WorkerError(
            "no_channel", "descriptor 3 is not scheduld's channel: set worker = true, and let any wrapper pass it on"
        )
    return Worker(os.environ.get("SCHEDULD_PROCESS", ""), int(os.environ["SCHEDULD_INSTANCE"]))


class Worker:
    """One instance of a process. Get it from `connect`."""

    def __init__(self, process: str, instance: int) -> None:
        self.process = process
        self.instance = instance
        self._channel = _Channel(self._receive)
        self._term = _TermPolicy(self._channel)
        self._handlers: dict[str, Callable[[Any], object]] = {}
        self._row_handler: Callable[[dict[str, Any], Message], object] | None = None
        self._batching = False

        self._last_id = 0
        self._calls: dict[int, Pending[Any]] = {}
        self._calls_to_workers: set[int] = set()
        self._timers: dict[int, tuple[Callable[[Tick], object], bool]] = {}
        self._due: OrderedDict[int, Tick] = OrderedDict()

        self._inbox: deque[_Envelope] = deque()
        self._held: dict[str, _Lane] = {}
        self._nesting = 0
        self._busy_senders: list[str] = []  # whose messages are being handled
        self._is_in_timer = False

        self._progress = _ProgressWindow()
        self._received_count = 0  # of the one-way messages taken from the inbox
        self._drain_id: int | None = None  # of the drain request that awaits its reply
        self._is_draining = False
        self._is_halted = False  # a message may start only if a task or broadcast of its sender is queued behind it
        self._is_stopped = False  # no queued handler may start

    def on_task(self, handler: _OnMessage) -> _OnMessage:
        """Handle tasks. The handler returns the answer."""
        _check_handler(handler)
        self._handlers["task"] = handler
        return handler

    def on_row(self, handler: _OnRow) -> _OnRow:
        """Handle the tasks of a batch. The handler gets each row and its task; an exception fails only that row."""
        _check_handler(handler)
        self._row_handler = handler
        return handler

    def on_message(self, handler: _OnMessage) -> _OnMessage:
        """Handle messages and broadcasts."""
        _check_handler(handler)
        self._handlers["message"] = handler
        return handler

    def on_reload(self, handler: _OnReload) -> _OnReload:
        """Handle reloads. The handler gets the configuration's generation."""
        _check_handler(handler)
        self._handlers["reload"] = handler
        return handler

    def run(self) -> None:
        """Say that the worker is ready, and run its handlers until it is stopped."""
        self._term.install()
        self._channel.write(b'{"op":"ready","progress":true}\n')
        while True:
            fired = bool(self._due)
            if fired:
                self._fire(self._due.popitem(last=False)[1])
            if not self._step() and not fired and not self._wait_for_work():
                break
        self._report_progress()

    def send(self, to: str, data: Any = None) -> None:
        """Send data to one instance, such as "images/0", with no answer."""
        line = b'{"op":"send","to":%b,"data":%b}\n' % (_encode(to), _encode(data))
        if not self._channel.write(line, self._batching):
            raise _closed()

    @contextmanager
    def batch(self) -> Iterator[None]:
        """Gather the block's sends into few writes."""
        outer, self._batching = self._batching, True
        try:
            yield
        finally:
            self._batching = outer
            written = self._channel.write(b"")
        if not written:
            raise _closed()

    def task(self, to: str, data: Any = None, timeout: float | None = None) -> Any:
        """Hand a task to a process or an instance, and return its answer."""
        return self.start_task(to, data, timeout).wait()

    def broadcast(self, data: Any = None, to: str | None = None, timeout: float | None = None) -> Acks:
        """Send data to every other worker, or to those of one process, and wait until they have handled it."""
        acks: Acks = self._call("broadcast", timeout, to=to, data=data).wait()
        return acks

    def query(self, pool: str, sql: str, args: Sequence[Any] = (), timeout: float | None = None) -> Result:
        """Run one statement on a connection of that pool."""
        return self.start_query(pool, sql, args, timeout).wait()

    def transaction(self, pool: str, statements: _Statements, timeout: float | None = None) -> list[Result]:
        """Run (sql, args) pairs as one transaction."""
        return self.start_transaction(pool, statements, timeout).wait()

    def redis(self, pool: str, command: Sequence[Any], timeout: float | None = None) -> Any:
        """Run a command such as ["GET", "key"], or a list of them on one connection."""
        return self.start_redis(pool, command, timeout).wait()

    def start_task(self, to: str, data: Any = None, timeout: float | None = None) -> Pending[Any]:
        """Like `task`, without waiting."""
        return self._call("task", timeout, to=to, data=data)

    def start_query(
        self, pool: str, sql: str, args: Sequence[Any] = (), timeout: float | None = None
    ) -> Pending[Result]:
        """Like `query`, without waiting."""
        return self._call("query", timeout, pool=pool, sql=sql, args=args)

    def start_transaction(
        self, pool: str, statements: _Statements, timeout: float | None = None
    ) -> Pending[list[Result]]:
        """Like `transaction`, without waiting."""
        return self._call("query", timeout, pool=pool, statements=[{"sql": s, "args": a} for s, a in statements])

    def start_redis(self, pool: str, command: Sequence[Any], timeout: float | None = None) -> Pending[Any]:
        """Like `redis`, without waiting."""
        if command and isinstance(command[0], (list, tuple)):
            return self._call("redis", timeout, pool=pool, commands=command)
        return self._call("redis", timeout, pool=pool, args=command)

    def tick(self, every: float, handler: Callable[[Tick], object]) -> int:
        """Call handler at every multiple of that period, and return the timer."""
        _check_handler(handler)
        timer = self._request("tick", every=_duration(every, least=0.001))
        self._timers[timer] = (handler, True)
        return timer

    def after(self, delay: float, handler: Callable[[Tick], object]) -> int:
        """Call handler once, and return the timer."""
        _check_handler(handler)
        timer = self._request("after", delay=_duration(delay))
        self._timers[timer] = (handler, False)
        return timer

    def clear(self, timer: int) -> None:
        """Stop a timer. It never fires again."""
        self._due.pop(timer, None)
        if self._timers.pop(timer, None):
            self._channel.write(b'{"op":"clear","timer":%d}\n' % timer)

    def _request(self, op: str, **fields: Any) -> int:
        self._last_id += 1
        line = b'{"op":"%b","id":%d' % (op.encode(), self._last_id)
        for name, value in fields.items():
            if value is not None:
                line += b',"%b":%b' % (name.encode(), _encode(value))
        if self._channel.ended or not self._channel.write(line + b"}\n"):
            raise _closed()
        return self._last_id

    def _call(self, op: str, timeout: float | None, **fields: Any) -> Pending[Any]:
        call = self._request(op, timeout=None if timeout is None else _duration(timeout), **fields)
        if op in ("task", "broadcast"):
            # The other worker may need this one's handlers in order to reply. A pool never does.
            self._calls_to_workers.add(call)
            self._calls[call] = Pending(self._step_or_read)
        else:
            self._calls[call] = Pending(self._read)
        return self._calls[call]

    def _step_or_read(self) -> bool:
        return self._step() or self._read()

    def _read(self) -> bool:
        """Wait for input. Return False at its end."""
        # A write may read, so the caller checks for its input again before this waits.
        if (self._progress.is_requested or self._drain_id is not None) and self._send_due_reports():
            return True
        if self._channel.read():
            return True
        self._stop_if_ended()
        return False

    def _stop_if_ended(self) -> None:
        # Outside a drain, the queued messages go to the successor, where their calls can succeed.
        if self._channel.ended and self._progress.is_enabled and not self._is_draining:
            self._is_stopped = True

    def _wait_for_work(self) -> bool:
        """Read while no handler is running, and report progress once the input pauses."""
        channel = self._channel
        channel.read_ahead_size = 0
        if channel.has_timeout != self._progress.is_stale:
            channel.set_timeout(2 * _PROGRESS_INTERVAL if self._progress.is_stale else 0)
        if not self._read():
            return False
        if self._progress.is_stale and not channel.read_ahead_size:
            self._report_progress()
        return True

    def _send_due_reports(self) -> bool:
        """Respond to progress and drain requests, and return whether it did. `_receive` may run inside a write."""
        is_idle = not (self._busy_senders or self._is_in_timer) and (self._is_halted or not (self._inbox or self._held))
        drain_id = self._drain_id if is_idle else None
        if drain_id is None and not self._progress.is_requested:
            return False
        self._report_progress()
        if drain_id is not None:
            self._drain_id = None
            self._channel.write(b'{"op":"reply","id":%d}\n' % drain_id)
        return True

    def _report_progress(self, is_starting: bool = False) -> bool:
        """Return False if the channel is closed. With `is_starting`, announce a message and renew the credit."""
        if not self._progress.is_enabled:
            return True
        running_count = len(self._busy_senders) + is_starting
        waiting = [index for lane in self._held.values() if (index := lane.get_first_index())]
        self._progress.renew(is_starting, running_count)
        return self._channel.write(
            b'{"op":"progress","received":%d,"waiting":%b,"running":%d,"credit":%d}\n'
            % (self._received_count, _encode(waiting), running_count, self._progress.credit)
        )

    def _receive(self, envelopes: list[_Envelope]) -> None:
        for envelope in envelopes:
            op = envelope["op"]
            if op == "message" or op == "task":
                self._inbox.append(envelope)
            elif op == "reply" and envelope["id"] not in self._calls_to_workers:
                self._settle(envelope)
            elif op == "timer":
                tick = Tick(envelope["timer"], envelope["slot"], envelope.get("missed", 0))
                if earlier := self._due.get(tick.timer):
                    tick.missed += earlier.missed + 1
                self._due[tick.timer] = tick
            elif op == "progress":
                self._progress.is_enabled = self._progress.is_requested = True
            elif op == "drain":
                self._drain_id = envelope["id"]
                self._is_draining = self._progress.is_requested = True
            elif op == "halt":
                self._is_halted = True
            else:
                self._inbox.append(envelope)

    def _fire(self, tick: Tick) -> None:
        if tick.timer not in self._timers:
            return
        handler, repeats = self._timers[tick.timer]
        if not repeats:
            del self._timers[tick.timer]
        self._is_in_timer = True
        try:
            handler(tick)
        except Exception:
            if self._channel.is_forked:
                _exit_forked_child(1)
            _log("timer")
        finally:
            self._is_in_timer = False
        if self._channel.is_forked:
            _exit_forked_child(0)

    def _step(self) -> bool:
        """Deal with one thing that has been read. Return False if there is none."""
        if self._held and self._release():
            return True
        if not self._inbox:
            return False
        envelope = self._inbox.popleft()
        sender = envelope.get("from", "")
        if "id" not in envelope:
            self._received_count += 1
        elif envelope["op"] == "reply":
            self._settle(envelope)
            return True
        # Outside any handler, `_release` has emptied every lane unless the worker is halted or stopped.
        is_restricted = self._nesting or self._is_halted or self._is_stopped
        if not is_restricted or sender not in self._held and self._may_start(sender, False):
            self._handle(envelope, sender)
        else:
            envelope["index"] = 0 if "id" in envelope else self._received_count
            self._held.setdefault(sender, _Lane()).add(envelope)
        return True

    def _release(self) -> bool:
        """Handle one envelope that was held back. Return False if none may start."""
        for sender, lane in self._held.items():
            if self._may_start(sender, lane.awaited > 0):
                envelope = lane.take()
                if not lane.envelopes:
                    del self._held[sender]
                self._handle(envelope, sender)
                return True
        return False

    def _may_start(self, sender: str, awaited: bool) -> bool:
        if self._is_stopped or self._is_halted and not awaited or self._nesting >= _MAX_NESTING:
            return False
        # A sender's messages take turns, unless it and this worker may be waiting for each other.
        return sender not in self._busy_senders or awaited and bool(self._calls_to_workers)

    def _settle(self, reply: _Envelope) -> None:
        self._calls_to_workers.discard(reply["id"])
        if pending := self._calls.pop(reply["id"], None):
            pending._reply = reply
        elif "error" in reply:
            self._timers.pop(reply["id"], None)
            print("scheduld: a timer was refused:", reply["error"]["message"], file=sys.stderr)

    def _handle(self, envelope: _Envelope, sender: str) -> None:
        op, progress = envelope["op"], self._progress
        is_one_way = "id" not in envelope
        if is_one_way:
            if progress.credit:
                progress.credit -= 1
            elif not self._report_progress(is_starting=True):
                self._is_stopped = True
                return
        self._nesting += 1
        try:
            if "error" in envelope:
                raise WorkerError(envelope["error"]["code"], envelope["error"]["message"])
            outcome = b'"data":null'
            if op == "task":
                outcome = b'"data":' + _encode(self._run_task(envelope, sender))
            elif handler := self._handlers.get(op):
                self._busy_senders.append(sender)
                try:
                    handler(envelope["generation"] if op == "reload" else Message(envelope.get("data"), sender, None))
                finally:
                    self._busy_senders.pop()
        except Exception as exception:
            if self._channel.is_forked:
                _exit_forked_child(1)
            if op != "task" or not _is_deliberate(exception):
                _log(op)
            outcome = b'"error":' + _encode_error(exception)
        finally:
            self._nesting -= 1
        if self._channel.is_forked:
            _exit_forked_child(0)
        if not is_one_way:
            self._channel.write(b'{"op":"reply","id":%d,%b}\n' % (envelope["id"], outcome))
        elif not progress.credit and progress.is_enabled:
            self._channel.read_ahead()  # a halt may be behind the queued messages
            self._stop_if_ended()

    def _run_task(self, envelope: _Envelope, sender: str) -> object:
        task = Message(envelope.get("data"), sender, envelope.get("slot"))
        row_handler = self._row_handler if self._row_handler and _is_batch(task.data) else None
        if not row_handler and "task" not in self._handlers:
            raise WorkerError("no_handler", f"{self.process} has no handler for tasks")
        if self._progress.is_stale and self._progress.take_task_report():
            self._report_progress()
        self._term.begin_task()
        try:
            return self._handle_rows(row_handler, task) if row_handler else self._handlers["task"](task)
        finally:
            self._term.end_task()

    def _handle_rows(self, handler: Callable[[dict[str, Any], Message], object], task: Message) -> object:
        failures = []
        rows = list(task.data["rows"])  # the handler may change the task
        max_error_size = min(_MAX_ROW_ERROR, _MAX_ROW_ERRORS // max(len(rows), 1))
        for index, row in enumerate(rows):
            try:
                result = handler(row, task)
                if inspect.isawaitable(result):
                    raise TypeError("the row handler returned an awaitable, which nothing awaits: call asyncio.run")
            except Exception as exception:
                if self._channel.is_forked:
                    _exit_forked_child(1)
                text = json.loads(_encode_error(exception, max_error_size))["message"]
                failures.append({"index": index, "error": text})
            if self._channel.is_forked:
                _exit_forked_child(0)
        return {"failed": failures}


class _Lane:
    """What one sender sent that cannot start yet."""

    def __init__(self) -> None:
        self.envelopes: deque[_Envelope] = deque()
        self.awaited = 0

    def add(self, envelope: _Envelope) -> None:
        self.envelopes.append(envelope)
        self.awaited += "id" in envelope

    def take(self) -> _Envelope:
        envelope = self.envelopes.popleft()
        self.awaited -= "id" in envelope
        return envelope

    def get_first_index(self) -> int:
        """Return the index of the first one-way message, or 0 if there is none."""
        return next((envelope["index"] for envelope in self.envelopes if envelope["index"]), 0)


class _ProgressWindow:
    """Sizes the credit of progress reports, so that a busy worker sends about one each `_PROGRESS_INTERVAL`."""

    def __init__(self) -> None:
        self.is_enabled = False  # the daemon accepts reports
        self.is_requested = False  # the daemon is waiting for a report
        self.is_stale = False  # the last report does not show the worker as idle
        self.credit = 0  # the number of messages that may start before the next report
        self._size = 0
        self._started_at = 0.0
        self._task_reported_at = 0.0

    def renew(self, is_starting: bool, running_count: int) -> None:
        now = time.monotonic()
        sustainable_size = self._size * _PROGRESS_INTERVAL / max(now - self._started_at, 1e-9)
        self._size = max(1, int(min(sustainable_size, 2 * self._size))) if is_starting else 0
        self.credit = max(self._size - 1, 0)
        self._started_at = now
        self.is_stale = running_count > 0
        self.is_requested = False

    def take_task_report(self) -> bool:
        """Return whether to report before a task, which may block the worker until it is killed."""
        now = time.monotonic()
        if now - self._task_reported_at < _PROGRESS_INTERVAL:
            return False
        self._task_reported_at = now
        return True


class _TermPolicy:
    """TERM kills a worker that is in a task, and lets any other finish.

    The daemon waits for tasks before it sends TERM, so one that still runs has
    been given up. It may be stuck where no Python handler would get to run.
    """

    def __init__(self, channel: _Channel) -> None:
        self._channel = channel
        self._installed = False
        self._received = False
        self._tasks = 0

    def install(self) -> None:
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            self._installed = True
            signal.signal(signal.SIGTERM, self._on_term)
            os.register_at_fork(after_in_child=self._uninstall)
            # Python drops its handlers before it flushes open files, but leaves an ignored signal so.
            atexit.register(signal.signal, signal.SIGTERM, signal.SIG_IGN)

    def begin_task(self) -> None:
        if self._received:
            raise _closed()
        self._tasks += 1
        if self._installed:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def end_task(self) -> None:
        self._tasks -= 1
        if self._installed and not self._tasks:
            signal.signal(signal.SIGTERM, self._on_term)

    def _uninstall(self) -> None:
        self._installed = False
        signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def _on_term(self, *_: object) -> None:
        self._received = True
        self._channel.stop_reading()


class _Channel:
    """Lines over the inherited socket."""

    def __init__(self, receive: Callable[[list[_Envelope]], None]) -> None:
        self.ended = False
        self.is_forked = False
        self.has_timeout = False
        self.read_ahead_size = 0  # the bytes read since the worker was last idle
        self._receive = receive
        self._partial = bytearray()
        self._unwritten = bytearray()
        self._socket = socket.socket(fileno=_CHANNEL_FD)
        self._socket.setblocking(True)
        self._socket.set_inheritable(False)
        os.register_at_fork(after_in_child=self._on_fork)

    def _on_fork(self) -> None:
        self.is_forked = True
        self._socket.close()

    def _reject_fork(self) -> None:
        if self.is_forked:
            raise WorkerError("no_channel", "a forked child cannot use the channel of its parent")

    def set_timeout(self, seconds: float) -> None:
        """Limit each read to `seconds` (less than 1), or not at all for 0. `settimeout` would add a poll to each."""
        self.has_timeout = seconds > 0
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 0, int(seconds * 1e6)))

    def read_ahead(self) -> None:
        """Read what has already arrived, up to a limit that keeps a larger backlog with the daemon."""
        previous_size = -1
        while previous_size < self.read_ahead_size < _MAX_READ_AHEAD:
            previous_size = self.read_ahead_size
            self.read(socket.MSG_DONTWAIT)

    def read(self, flags: int = 0) -> bool:
        """Wait for more input, or for the timeout. Return False at its end."""
        try:
            chunk = self._socket.recv(_CHUNK, flags)
        except BlockingIOError:
            return True
        except OSError:
            self._reject_fork()
            chunk = b""
        self.read_ahead_size += len(chunk)
        self.ended = not chunk
        lines, newline, rest = chunk.rpartition(b"\n")
        if newline:
            self._receive(_decode(bytes(self._partial) + lines))
            self._partial.clear()
        self._partial += rest
        return not self.ended

    def write(self, line: bytes, may_wait: bool = False) -> bool:
        """Return False if the channel is closed."""
        unwritten = self._unwritten
        unwritten += line
        if may_wait and len(unwritten) < _CHUNK:
            return True
        while unwritten:
            try:
                del unwritten[: self._socket.send(unwritten, _SEND_FLAGS)]
            except BlockingIOError:
                # Whoever should make room may be waiting for this worker to read.
                if select.select([] if self.ended else [self._socket], [self._socket], [])[0]:
                    self.read()
            except OSError:
                unwritten.clear()
                self._reject_fork()
                return False
        return True

    def stop_reading(self) -> None:
        """End the input after what has already arrived."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RD)


_to_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode
_from_json = json.JSONDecoder().raw_decode


def _encode(value: object) -> bytes:
    try:
        encoded = _to_json(value).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise WorkerError("bad_message", f"cannot encode the data: {error}") from None
    if len(encoded) > _MAX_DATA:
        raise WorkerError("too_large", f"{len(encoded)} bytes of data do not fit in a line of 16 MiB")
    return encoded


def _check_handler(handler: Callable[..., object]) -> None:
    """Reject a function whose call would not run its body."""
    is_async = inspect.iscoroutinefunction(handler) or inspect.isasyncgenfunction(handler)
    if is_async or inspect.isgeneratorfunction(handler):
        raise TypeError("a handler must not be async or a generator: use a plain def, with asyncio.run inside")


def _is_batch(data: object) -> bool:
    return isinstance(data, dict) and isinstance(data.get("table"), str) and isinstance(data.get("rows"), list)


def _exit_forked_child(status: int) -> NoReturn:
    """End a forked child when it leaves the handler that forked it, without the parent's clean-up."""
    try:
        if status:
            print("scheduld: a forked child of a handler failed:", traceback.format_exc(), end="", file=sys.stderr)
        sys.stderr.flush()
        sys.stdout.flush()
    finally:
        os._exit(status)


def _is_deliberate(error: Exception) -> bool:
    return isinstance(error, WorkerError) and not isinstance(error, _CallError)


def _encode_error(error: Exception, max_size: int = _MAX_ERROR) -> bytes:
    if isinstance(error, WorkerError):
        code, message = error.code if _is_deliberate(error) else "failed", error.message
    else:
        code, message = "failed", "".join(traceback.format_exception_only(type(error), error)).strip()
    return _to_json({"code": str(code), "message": str(message)[:max_size]}).encode(errors="replace")


def _decode(lines: bytes) -> list[_Envelope]:
    try:
        # One call for many lines is much faster than one for each.
        envelopes: list[_Envelope] = _from_json((b"[%b]" % lines.replace(b"\n", b",")).decode())[0]
        return envelopes
    except (ValueError, RecursionError) as error:
        if b"\n" in lines:
            return [envelope for line in lines.split(b"\n") for envelope in _decode(line)]
        # The data comes last, and what comes before it is enough to answer.
        head = json.loads(lines.partition(b',"data":')[0] + b"}")
        return [{**head, "error": {"code": "bad_message", "message": f"cannot decode the data: {error}"}}]


def _duration(seconds: float, least: float = 0) -> str:
    if not seconds >= least:
        raise WorkerError("bad_message", f"the duration must be {least} seconds or more")
    return f"{seconds:.6f}s"


def _closed() -> WorkerError:
    return WorkerError("closed", "the channel is closed: the worker is being stopped")


def _log(kind: str) -> None:
    print(f"scheduld: the {kind} handler failed: {traceback.format_exc()}", end="", file=sys.stderr, flush=True)
