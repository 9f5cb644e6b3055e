package config

import (
	"net"
	"net/url"
	"strings"
	"syscall"
	"time"

	"github.com/scheduld/scheduld/internal/process"
	"github.com/scheduld/scheduld/supervisor"
)

func (l *loader) process(n node) *Process {
	keys := decodeTable[processKeys](n)
	if !n.has("command") {
		n.failf(`has nothing to run: add command = "…"`)
	}
	if l.instances += keys.Count; l.instances > MaxInstances && !n.at("count").faulted() {
		l.stopf("its processes have over %d instances together: lower their counts", MaxInstances)
	}
	n.only(keys.Worker || n.at("worker").faulted(), "worker = true", "max_tasks", "start_timeout", "pools")
	if keys.RestartOnReload && n.has("reload_signal") {
		n.at("reload_signal").failf("would never be sent, as restart_on_reload replaces the process: remove one of the two")
	}
	for i, name := range keys.Needs {
		l.find(&l.processes, n.at("needs").item(i), name)
	}
	for i, name := range keys.Pools {
		l.usePool(n.at("pools").item(i), name)
	}
	return &Process{
		Alerts: Alerts{OnFailure: l.alertOnFailure(n, keys.OnFailure)}, LogFiles: logFiles(n, &keys.commandKeys),
		Name: n.name(), Count: keys.Count, Autostart: keys.Autostart, Needs: keys.Needs, Priority: keys.Priority, Critical: keys.Critical, Pools: keys.Pools,
		Restart: restartPolicy(n, keys), ReloadSignal: syscall.Signal(keys.ReloadSignal), RestartOnReload: keys.RestartOnReload,
		Launch: &process.Launch{
			Command: l.command(n, &keys.commandKeys),
			Stop:    supervisor.StopOptions{Signal: syscall.Signal(keys.StopSignal), MainOnly: keys.StopTarget == "main", Timeout: time.Duration(keys.StopTimeout)},
			Worker:  keys.Worker, StartTimeout: time.Duration(keys.StartTimeout), StartTime: time.Duration(keys.StartTime),
			Ready: l.probe(n.at("ready"), keys.Ready, keys.Shell), Health: l.probe(n.at("health"), keys.Health, keys.Shell),
			MaxMemory: uint64(keys.MaxMemory), MaxAge: time.Duration(keys.MaxAge), MaxTasks: keys.MaxTasks,
		},
	}
}

func restartPolicy(n node, keys *processKeys) supervisor.RestartPolicy {
	policy := supervisor.RestartPolicy{
		When: supervisor.Restart(keys.Restart), OKExitCodes: keys.OKExitCodes, MaxRestarts: keys.MaxRestarts,
		BackoffMin: time.Duration(keys.BackoffMin), BackoffMax: time.Duration(keys.BackoffMax),
	}
	if !n.has("max_restarts") {
		policy.MaxRestarts = -1
	}
	switch {
	case policy.BackoffMin <= policy.BackoffMax:
	case !n.has("backoff_max"):
		policy.BackoffMax = policy.BackoffMin
	case n.has("backoff_min"):
		n.at("backoff_min").failf("is longer than backoff_max: lower it, or raise that")
	}
	return policy
}

func (l *loader) probe(n node, keys *probeKeys, shell string) *process.Probe {
	if n.table() == nil {
		return nil
	}
	probe := &process.Probe{
		HTTP: l.expandWith(n.at("http"), keys.HTTP, l.newPrivateLookup(n.owner())), TCP: l.expand(n.at("tcp"), keys.TCP), Command: keys.Command.args(shell),
		Interval: time.Duration(keys.Interval), Timeout: time.Duration(keys.Timeout),
	}
	address := strings.ReplaceAll(probe.HTTP+probe.TCP, process.InstanceMark, "0")
	switch n.oneOf("way to probe", "http", "tcp", "command") {
	case "":
		n.failf("has nothing to try: add one of http, tcp, command")
	case "http":
		checkHTTPURL(n.at("http"), address)
	case "tcp":
		checkHostPort(n.at("tcp"), address, "127.0.0.1:8080")
	}
	return probe
}

func checkHostPort(n node, address, example string) {
	_, port, _ := net.SplitHostPort(address)
	if _, err := net.LookupPort("tcp", port); err != nil || port == "" {
		n.failf("must be a host and a port, such as %q", example)
	}
}

func checkHTTPURL(n node, address string) {
	if u, err := url.Parse(address); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		n.failf(`must be a URL that starts with http:// or https://`)
	}
}
