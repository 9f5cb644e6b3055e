package main

import (
	"fmt"
	"os/exec"
	"syscall"
)

var rollCases = []benchCase{{"processes/roll", atSizes(rollingRestart, 5, 50, 500)}}

// stayingProcess keeps n stamping instances running, each of them ready once it has started.
func stayingProcess(program string, n int) string {
	return fmt.Sprintf("[process.stay]\ncommand = [%q]\ncount = %d\nstart_time = \"0s\"\n", program, n)
}

func rollingRestart(r *rig, n int) {
	program := r.stamper("-DSTAY")
	enter := func(name string, start func(stampFile) (roll func())) contender {
		return contender{name, func() sample {
			stamps := r.newStampFile()
			roll := start(stamps)
			old := stamps.await(n)
			took := timed(roll)
			verify("the number of starts", len(stamps.await(2*n)), 2*n)
			for _, s := range old {
				verify("the answer to a signal for an old instance", syscall.Kill(s.PID, 0), error(syscall.ESRCH))
			}
			return sample{"roll": took}
		}}
	}
	all := r.race(2,
		enter(ours, func(stamps stampFile) func() {
			s := r.newSite(stayingProcess(program, n))
			stamps.start(s.daemon())
			s.awaitEvents("process.ready", n)
			return func() { s.run("restart", "stay") }
		}),
		enter("os/exec, one by one", func(stamps stampFile) func() {
			start := func() *exec.Cmd {
				cmd := stamps.into(exec.Command(program))
				check(cmd.Start())
				r.cleanup(func() { terminate(cmd) })
				return cmd
			}
			old := make([]*exec.Cmd, n)
			for i := range old {
				old[i] = start()
			}
			return func() {
				for _, cmd := range old {
					terminate(cmd)
					start()
				}
			}
		}),
	)
	r.report(fmt.Sprintf("Rolling restart of %d processes", n), seconds, all.of("roll"), noTarget)
}

// terminate does nothing to a command that has ended.
func terminate(cmd *exec.Cmd) {
	_ = cmd.Process.Signal(syscall.SIGTERM)
	_ = cmd.Wait()
}
