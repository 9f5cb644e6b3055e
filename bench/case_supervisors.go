package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

var supervisorCases = []benchCase{
	{"processes/restart", restartAfterKill},
	{"processes/up", func(r *rig) { manyProcesses(r, size(r, usualProcesses, 100), 2) }},
	{"processes/up/sizes", atSizes(func(r *rig, n int) { manyProcesses(r, n, 1) }, 50, 2000)},
}

const usualProcesses = 500

// settled is past the first second, in which runit, s6 and supervisord take a death for a failed start.
const settled = 1500 * time.Millisecond

func restartAfterKill(r *rig) {
	victims, budget := size(r, 30, 10), size(r, 3*time.Second, time.Second)
	all := raceSupervisors(r, 1, victims, func(cmd *exec.Cmd, stamps stampFile) sample {
		stamps.start(cmd)
		first := stamps.await(victims)
		r.sleep(settled)
		// Each dies only once, so that no backoff begins.
		var delays []float64
		for deadline := time.Now().Add(budget); len(delays) < victims && time.Now().Before(deadline); {
			killed := time.Now()
			check(syscall.Kill(first[len(delays)].PID, syscall.SIGKILL))
			r.sleep(20 * time.Millisecond) // reading the stamps now would compete with the restart
			next := victims + len(delays)
			delays = append(delays, stamps.await(next + 1)[next].At.Sub(killed).Seconds())
		}
		return latencies(delays)
	})
	r.report("Restart after a kill, median", seconds, all[:floorAt].of("median"), ratio(0.5).to("runit"))
	r.report("The same, against the floor", seconds, standings{all[0], all[floorAt]}.of("median"), noTarget)
}

func manyProcesses(r *rig, n, rounds int) {
	all := raceSupervisors(r, rounds, n, func(cmd *exec.Cmd, stamps stampFile) sample {
		start := time.Now()
		supervisor := stamps.start(cmd)
		stamps.await(n)
		r.sleep(settled)
		var last time.Duration
		children := map[int]bool{}
		for _, s := range stamps.await(n) {
			children[s.PID], last = true, max(last, s.At.Sub(start))
		}
		verify("the number of starts", len(children), n)
		pss, anonymous := supervisor.pss(children)
		return sample{"up": last.Seconds(), "pss": pss, "anonymous": anonymous}
	})
	judged := n == usualProcesses
	r.report(count(n)+" processes up", seconds, all[:floorAt].of("up"), ratio(0.5).to("s6").onlyIf(judged))
	r.report("The same, against the floor", seconds, standings{all[0], all[floorAt]}.of("up"), noTarget)
	r.report("Memory (PSS) of all that supervises them", memory, all[:floorAt].of("pss"), ratio(1).onlyIf(judged))
	r.report("The part of that which is not a mapped file", memory, all[:floorAt].of("anonymous"), noTarget)
}

// floorAt is the place of the floor among the supervisors: the last.
const floorAt = 4

// raceSupervisors hands measure the command that keeps n stamping processes running.
func raceSupervisors(r *rig, rounds, n int, measure func(*exec.Cmd, stampFile) sample) standings {
	program := r.stamper("-DSTAY")
	enter := func(name string, command func() *exec.Cmd) contender {
		return contender{name, func() sample { return measure(command(), r.newStampFile()) }}
	}
	return r.race(rounds,
		enter(ours, func() *exec.Cmd {
			return r.newSite(fmt.Sprintf("[process.stay]\ncommand = [%q]\ncount = %d\n", program, n)).daemon()
		}),
		enter("runit", func() *exec.Cmd {
			leaveOutIf(n > 1000, "it takes 1,000 at most")
			return exec.Command(r.need("runsvdir", "runit"), serviceDirs(r, program, n))
		}),
		enter("s6", func() *exec.Cmd {
			return exec.Command(r.need("s6-svscan", "s6"), "-c", fmt.Sprint(2*n), serviceDirs(r, program, n))
		}),
		enter("supervisord", func() *exec.Cmd {
			leaveOutIf(n > usualProcesses, "left out, to save time")
			return exec.Command(r.need("supervisord", "supervisor"), "-c", r.supervisordFile(program, n, ""))
		}),
		enter("exec and wait", func() *exec.Cmd { return exec.Command(r.actor, "exec-again", fmt.Sprint(n), program) }),
	)
}

// serviceDirs lays out services for runit and s6 at their best: in memory, as
// under /run, and with no shell script before the program.
func serviceDirs(r *rig, program string, n int) string {
	root := r.tempDirIn("/dev/shm")
	for i := range n {
		dir := filepath.Join(root, fmt.Sprint(i))
		check(os.Mkdir(dir, 0o700))
		check(os.Symlink(program, filepath.Join(dir, "run")))
		writeFile(filepath.Join(dir, "notification-fd"), "3\n")
	}
	return root
}

// supervisordFile takes more keys of the program, and then more sections.
func (r *rig) supervisordFile(program string, n int, more string) string {
	descriptors := 2*n + 100 // no more than it needs, as it closes them all for each child
	return r.tempFile("supervisord.conf", fmt.Sprintf(supervisordConfig, descriptors, program, n)+more)
}

const supervisordConfig = `[supervisord]
nodaemon = true
silent = true
logfile = %%(here)s/log
pidfile = %%(here)s/pid
childlogdir = %%(here)s
minfds = %d

[program:stay]
command = %s
numprocs = %d
process_name = %%(process_num)d
autorestart = true
redirect_stderr = true
stdout_logfile = NONE
`
