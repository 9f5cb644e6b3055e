package config

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/scheduld/scheduld/jobs/action"
	"github.com/scheduld/scheduld/jobs/pool"
	"github.com/scheduld/scheduld/supervisor"
)

// CommandAction runs a program.
type CommandAction struct{ supervisor.Command }

// WorkerAction sends to one worker of a process, or with Broadcast to all.
type WorkerAction struct {
	To        string
	Broadcast bool
	Data      json.RawMessage
}

var actionKeys = []string{"command", "task", "broadcast", "sql", "redis", "http"}

func (l *loader) action(n node, keys *jobKeys) any {
	kind := n.oneOf("action", actionKeys...)
	if kind == "" {
		n.failf("has nothing to do: add one of %s", strings.Join(actionKeys, ", "))
		return nil
	}
	n.only(n.has("command"), "command", commandOnlyKeys...)
	n.only(n.has("task") || n.has("broadcast"), "task or broadcast", "data")
	n.only(n.has("sql"), "sql", "parallel")
	n.only(n.has("sql") || n.has("redis") || n.has("batch") && !n.at("batch").has("pool"), "sql, redis, or a batch that names none", "pool")
	switch at := n.at(kind); kind {
	case "command":
		cmd := l.command(n, &keys.commandKeys)
		cmd.Stdin = []byte(keys.Stdin)
		return CommandAction{cmd}
	case "task":
		l.checkWorker(at, keys.Task)
		return WorkerAction{To: keys.Task, Data: json.RawMessage(keys.Data)}
	case "broadcast":
		l.checkWorker(at, keys.Broadcast)
		if strings.Contains(keys.Broadcast, "/") {
			at.failf("goes to a whole process: remove the instance's number, or use task")
		}
		return WorkerAction{To: keys.Broadcast, Broadcast: true, Data: json.RawMessage(keys.Data)}
	case "sql":
		if len(keys.SQL) == 0 || slices.ContainsFunc(keys.SQL, func(sql string) bool { return strings.TrimSpace(sql) == "" }) {
			at.failf("is empty: write a statement")
		}
		if !n.has("batch") {
			l.needPool(n, kind, keys.Pool)
			l.checkStatements(at, keys)
		}
		return action.SQL{Pool: keys.Pool, Statements: keys.SQL, Parallel: keys.Parallel}
	case "redis":
		l.needPool(n, kind, keys.Pool)
		if !at.item(0).faulted() {
			if err := pool.CheckRedis(keys.Redis...); err != nil {
				at.failf("%v", err)
			}
		}
		return action.Redis{Pool: keys.Pool, Commands: keys.Redis}
	default:
		return l.request(at, keys.HTTP)
	}
}

func (l *loader) checkStatements(n node, keys *jobKeys) {
	for i, sql := range keys.SQL {
		if strings.Contains(sql, " {chunk}") || strings.Contains(sql, " {rows}") {
			n.item(i).failf("is written as the cell of a batch: add a [%s.batch] table", n.owner())
		}
	}
	if kind := l.config.Pool(keys.Pool).Kind(); kind.IsSQL() && !n.faulted() {
		if err := pool.CheckStatements(kind, keys.SQL, len(keys.SQL) > 1 && !keys.Parallel); err != nil {
			n.failf("%v", err)
		}
	}
}

func (l *loader) request(n node, keys *httpKeys) action.HTTP {
	request := action.HTTP{URL: l.expandSecret(n.at("url"), keys.URL), Method: keys.Method, Headers: map[string]string{}}
	for name, value := range keys.Headers {
		request.Headers[name] = l.expandSecret(n.at("headers").at(name), string(value))
	}
	if text, isText := n.at("body").value.(string); isText {
		request.Body = []byte(text)
	} else if n.has("body") {
		request.Body = keys.Body
	}
	checkHTTPURL(n.at("url"), request.URL)
	if !n.at("url").faulted() {
		if err := request.Check(); err != nil {
			n.failf("%v", err)
		}
	}
	return request
}

// checkWorker checks "NAME" or "NAME/INDEX".
func (l *loader) checkWorker(n node, address string) {
	name, number, one := strings.Cut(address, "/")
	table, found := l.find(&l.processes, n, name)
	if !found || table.at("worker").faulted() {
		return
	}
	target := l.processByName[name]
	if !target.Launch.Worker {
		n.failf("%s has no channel to take it: set worker = true in [process.%s]", name, name)
	}
	if index, err := strconv.Atoi(number); one && (err != nil || index < 0 || index >= target.Count || strconv.Itoa(index) != number) {
		n.failf("%s has %d instances, numbered from 0: name one of those, or the process alone", name, target.Count)
	}
}
