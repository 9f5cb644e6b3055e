package supervisord

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/scheduld/scheduld/internal/duration"
	"github.com/scheduld/scheduld/supervisor"
)

// life says when a program is started, and how it is stopped.
type life struct {
	autostart, stopAsGroup bool
	restart                supervisor.Restart
	exitCodes              []int
	startSecs, stopSecs    int
	stopSignal             string
}

func (p *program) readLife() life {
	l := life{
		autostart:   p.boolean("autostart", true),
		restart:     parse(p.reader, "autorestart", supervisor.RestartOnFailure, "true, false or unexpected", parseRestart),
		exitCodes:   parse(p.reader, "exitcodes", []int{0}, "numbers from 0 to 255, with commas between them", parseExitCodes),
		startSecs:   p.integer("startsecs", 1, 0, maxInteger),
		stopSignal:  parse(p.reader, "stopsignal", "TERM", "a signal, such as TERM, INT or QUIT", parseSignal),
		stopSecs:    p.integer("stopwaitsecs", 10, 0, maxInteger),
		stopAsGroup: p.boolean("stopasgroup", false),
	}
	if !p.boolean("killasgroup", true) {
		p.note("killasgroup", "is left out: a stop ends the whole tree, so run what must outlive the process as one of its own")
	}
	p.noteRetries(l)
	return l
}

// noteRetries stands in for a key that we lack: max_restarts also counts crashes
// long after startsecs, so it would give up on programs that supervisord keeps running.
func (p *program) noteRetries(l life) {
	switch retries := p.integer("startretries", 3, 0, maxInteger); {
	case l.restart != supervisor.RestartNever:
		p.note("startretries", "is left out, so a start that fails is tried again and again: max_restarts = %d gives up, but also counts any crash in the first minute", retries)
	case retries > 0:
		p.note("startretries", `is left out, so a start that fails is not tried again: for that, use restart = "on-failure" with max_restarts = %d`, retries)
	}
}

func (p *program) setLife(l life) {
	p.setUnless(true, "autostart", l.autostart, "autostart")
	p.setUnless(string(supervisor.RestartAlways), "restart", string(l.restart), "autorestart")
	if !slices.Equal(l.exitCodes, []int{0}) {
		p.set("ok_exit_codes", l.exitCodes, "exitcodes")
	}
	p.setUnless("1s", "start_time", seconds(l.startSecs), "startsecs")
	p.setUnless("TERM", "stop_signal", l.stopSignal, "stopsignal")
	p.setUnless("10s", "stop_timeout", seconds(l.stopSecs), "stopwaitsecs")
	if !l.stopAsGroup {
		p.set("stop_target", "main", "stopasgroup")
	}
}

func seconds(n int) string { return duration.Format(time.Duration(n) * time.Second) }

func parseRestart(text string) (supervisor.Restart, bool) {
	switch always, ok := parseBoolean(text); {
	case always:
		return supervisor.RestartAlways, true
	case ok:
		return supervisor.RestartNever, true
	}
	return supervisor.RestartOnFailure, strings.EqualFold(text, "unexpected")
}

func parseExitCodes(text string) (codes []int, ok bool) {
	if text == "" {
		return nil, true
	}
	for item := range strings.SplitSeq(text, ",") {
		code, err := strconv.ParseUint(strings.TrimSpace(item), 10, 8)
		if err != nil {
			return nil, false
		}
		codes = append(codes, int(code))
	}
	return codes, true
}

func parseSignal(text string) (string, bool) {
	signal, err := supervisor.ParseSignal(text)
	if name, isNamed := strings.CutPrefix(unix.SignalName(signal), "SIG"); isNamed {
		return name, true
	}
	return text, err == nil
}
