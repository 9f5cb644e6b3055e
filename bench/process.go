package main

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// A process is a program that runs until its scope ends.
type process struct {
	cmd    *exec.Cmd
	stderr string // a file, as a pipe would stay open in orphans
	exited chan struct{}
}

// start starts cmd. When the scope ends, so does its whole tree.
func (r *rig) start(cmd *exec.Cmd) *process {
	p := &process{cmd: cmd, stderr: r.tempFile("stderr", ""), exited: make(chan struct{})}
	stderr := must(os.Create(p.stderr))
	defer stderr.Close()
	cmd.Stderr = stderr
	// In a group of its own, it leaves Ctrl-C to us.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	check(cmd.Start())
	go func() {
		_ = cmd.Wait() // ProcessState has the result
		close(p.exited)
	}()
	r.running = append(r.running, p)
	r.cleanup(func() {
		r.running = slices.DeleteFunc(r.running, func(other *process) bool { return other == p })
		p.stop()
	})
	return p
}

// output runs a program to its end, and returns what it printed.
func (r *rig) output(program string, args ...string) []byte {
	ctx, cancel := context.WithTimeout(r.ctx, patience)
	defer cancel()
	var stdout bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Stdout, cmd.WaitDelay = &stdout, time.Second
	check(r.scoped(func() {
		p := r.start(cmd)
		select {
		case <-ctx.Done():
			failf("%s: %w", cmd, ctx.Err())
		case <-p.exited:
			if !cmd.ProcessState.Success() {
				p.checkAlive()
			}
		}
	}))
	return stdout.Bytes()
}

func (p *process) pid() int { return p.cmd.Process.Pid }

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

func (p *process) checkAlive() {
	if p.hasExited() {
		said, _ := os.ReadFile(p.stderr)
		failf("%s: %v\n%s", filepath.Base(p.cmd.Path), p.cmd.ProcessState, said)
	}
}

func (p *process) stop() {
	if p.hasExited() {
		return
	}
	rest := handles(descendants(p.pid()))
	_ = p.cmd.Process.Signal(syscall.SIGTERM)
	select {
	case <-p.exited:
	case <-time.After(15 * time.Second):
		_ = p.cmd.Process.Kill()
		<-p.exited
	}
	kill(rest)
}

// killOrphans ends every descendant that is left, whoever started it.
func killOrphans() {
	for left := descendants(os.Getpid()); len(left) > 0; left = descendants(os.Getpid()) {
		kill(handles(left))
	}
}

// handles pins processes, so that a pid that is used again cannot be hit.
func handles(procs []procfs.Proc) (pinned []*os.Process) {
	for _, proc := range procs {
		if handle, err := os.FindProcess(proc.PID); err == nil {
			pinned = append(pinned, handle)
		}
	}
	return pinned
}

// kill takes parents first, which makes their children ours to reap.
func kill(processes []*os.Process) {
	for _, p := range processes {
		_ = p.Kill()
		if _, err := p.Wait(); err != nil {
			_ = p.Release() // its parent reaped it
		}
	}
}
