package process

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/scheduld/scheduld/internal/backoff"
	"github.com/scheduld/scheduld/supervisor"
)

// InstanceMark stands for the instance's number in a probe's URL or address.
const InstanceMark = "{instance}"

// A Probe asks a process whether it works, in one of three ways.
type Probe struct {
	HTTP, TCP string
	// Command runs like the process itself: same folder, user and environment.
	Command []string
	// Interval is the pause between tries. Timeout is how long they may go on failing.
	Interval, Timeout time.Duration
}

func (p *Probe) shared() bool {
	return p.Command == nil && !strings.Contains(p.HTTP+p.TCP, InstanceMark)
}

// probe returns nil at the first try that succeeds, or else the last one's error.
func (l *life) probe(ctx context.Context, p *Probe, firstDelay time.Duration) error {
	deadline := time.Now().Add(p.Timeout)
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	pace := backoff.Doubling{First: firstDelay, Max: p.Interval}
	last := errors.New("no answer")
	for n := 0; ctx.Err() == nil; n++ {
		err := l.try(ctx, p)
		if err == nil {
			return nil
		}
		// A try that was cut short tells nothing. A dial may notice the deadline before ctx does.
		if ctx.Err() == nil && time.Now().Before(deadline) {
			last = err
		}
		backoff.Sleep(ctx, pace.Delay(n))
	}
	return last
}

func (l *life) try(ctx context.Context, p *Probe) error {
	address := strings.ReplaceAll(p.HTTP+p.TCP, InstanceMark, strconv.Itoa(l.source.Instance))
	switch {
	case p.HTTP != "":
		return tryHTTP(ctx, address)
	case p.TCP != "":
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	}
	return l.tryCommand(ctx, p.Command)
}

// probeClient asks the process itself: through no proxy, and on no connection kept from its predecessor.
var probeClient = http.Client{
	Transport:     &http.Transport{DisableKeepAlives: true},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

func tryHTTP(ctx context.Context, address string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return errors.New("the probe's URL is not valid")
	}
	response, err := probeClient.Do(request)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return withURL.Err // the URL may hold a secret
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("the probe got HTTP status %d", response.StatusCode)
	}
	return nil
}

func (l *life) tryCommand(ctx context.Context, args []string) error {
	cmd := l.launch.Command.WithEnv(append(l.identity(), "SCHEDULD_PID="+strconv.Itoa(l.child.PID()))...)
	cmd.Args = args
	var said atomic.Value
	child, err := l.opts.Spawner.Start(cmd, func(_ supervisor.Stream, lines []byte) {
		lines = lines[:len(lines)-1]
		said.Store(fmt.Sprintf(": %.200s", lines[bytes.LastIndexByte(lines, '\n')+1:]))
	})
	if err != nil {
		return err
	}
	defer child.Stop(supervisor.StopOptions{Signal: syscall.SIGKILL}) //nolint:errcheck // it was to be killed
	select {
	case <-child.Exited():
	case <-ctx.Done():
		return ctx.Err()
	}
	if exit := child.Wait(); !exit.Success() {
		child.Flush()
		lastLine, _ := said.Load().(string)
		return fmt.Errorf("the probe ended with %s%s", exit, lastLine)
	}
	return nil
}
