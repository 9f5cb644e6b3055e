package e2e

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/scheduld/scheduld/internal/control"
	"github.com/scheduld/scheduld/internal/daemontest"
	"github.com/scheduld/scheduld/internal/testkit"
	"github.com/scheduld/scheduld/ipc"
)

// A puppet is this test binary as a worker. It does what each task orders, and
// prints any other line that it gets. TERM kills it, so only a drain saves its tasks.
const puppetArgument = "be-a-puppet"

func init() {
	if len(os.Args) == 2 && os.Args[1] == puppetArgument {
		(&puppet{channel: os.NewFile(3, "channel")}).serve()
		os.Exit(0)
	}
}

// puppetTable defines a process of puppets. They heed the variables VERSION,
// CONCURRENCY, and START: "crash", or a file to wait for.
func puppetTable(name string, keys ...string) string {
	return fmt.Sprintf("[process.%s]\nworker = true\ncommand = [%q, %q]\n%s\n", name, testkit.Must(os.Executable()), puppetArgument, strings.Join(keys, "\n"))
}

// A puppetOrder is the data of a task. Its parts are done in this order.
type puppetOrder struct {
	Record string // to append to the file "ledger"
	Print  string
	Say    []string // lines for the channel, in which PAD stands for Pad bytes
	Pad    int
	Repeat int    // how often to say them
	Hold   string // a file to wait for
	Fail   string
	// Deaf has the puppet answer first, and read nothing until it has done the rest.
	Deaf bool
}

type puppetAnswer struct {
	PID               int
	Instance, Version string
	Record            string
}

type puppet struct {
	mu      sync.Mutex
	channel *os.File
}

func (p *puppet) say(line string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, _ = p.channel.WriteString(line + "\n")
}

func (p *puppet) reply(id json.RawMessage, field string, value any) {
	p.say(fmt.Sprintf(`{"op":"reply","id":%s,%q:%s}`, id, field, testkit.Must(json.Marshal(value))))
}

func (p *puppet) hold(file string) {
	fmt.Println("holding for", file)
	for _, err := os.Stat(file); err != nil; _, err = os.Stat(file) {
		time.Sleep(5 * time.Millisecond)
	}
}

func (p *puppet) serve() {
	if start := os.Getenv("START"); start == "crash" {
		os.Exit(1)
	} else if start != "" {
		p.hold(start)
	}
	p.say(`{"op":"ready","concurrency":` + cmp.Or(os.Getenv("CONCURRENCY"), "1") + "}")
	lines := bufio.NewScanner(p.channel)
	for lines.Buffer(nil, ipc.MaxLine+1); lines.Scan(); {
		var m struct {
			Op       string
			ID, Data json.RawMessage
		}
		var order puppetOrder
		_ = json.Unmarshal(lines.Bytes()[:min(len(lines.Bytes()), 64<<10)], &m) // a longer one is only printed
		if m.Op != "task" {
			fmt.Printf("got %.300s\n", lines.Bytes())
			if m.Op != "reply" && m.ID != nil {
				p.reply(m.ID, "data", nil)
			}
			continue
		}
		if _ = json.Unmarshal(m.Data, &order); order.Deaf {
			p.answer(m.ID, order)
			p.obey(order)
		} else {
			go func() { p.obey(order); p.answer(m.ID, order) }()
		}
	}
}

func (p *puppet) obey(order puppetOrder) {
	if order.Record != "" {
		ledger := testkit.Must(os.OpenFile("ledger", os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644))
		testkit.Must(ledger.WriteString(order.Record + "\n"))
		ledger.Close()
	}
	if order.Print != "" {
		fmt.Println(order.Print)
	}
	pad := strings.Repeat("x", order.Pad)
	for range max(order.Repeat, 1) {
		for _, line := range order.Say {
			p.say(strings.ReplaceAll(line, "PAD", pad))
		}
	}
	if order.Hold != "" {
		p.hold(order.Hold)
	}
}

func (p *puppet) answer(id json.RawMessage, order puppetOrder) {
	if order.Fail != "" {
		p.reply(id, "error", ipc.Error{Code: "puppet", Message: order.Fail})
		return
	}
	p.reply(id, "data", puppetAnswer{os.Getpid(), os.Getenv("SCHEDULD_INSTANCE"), os.Getenv("VERSION"), order.Record})
}

func puppetTry(d *daemontest.Daemon, to string, order puppetOrder) (answer puppetAnswer, err error) {
	data, err := control.Task.Call(d.T.Context(), d.Client(), control.Message{To: to, Data: testkit.Must(json.Marshal(order))})
	if err == nil {
		err = json.Unmarshal(data, &answer)
	}
	return answer, err
}

func puppetDo(d *daemontest.Daemon, to string, order puppetOrder) puppetAnswer {
	d.T.Helper()
	answer, err := puppetTry(d, to, order)
	if err != nil {
		d.T.Fatalf("the task for %s failed: %v", to, err)
	}
	return answer
}

func puppetSay(d *daemontest.Daemon, to string, lines ...string) {
	d.T.Helper()
	puppetDo(d, to, puppetOrder{Say: lines})
}

// puppetHold returns once a puppet is in a task that lasts until file exists.
func puppetHold(d *daemontest.Daemon, to, file string) <-chan error {
	d.T.Helper()
	outcome := make(chan error, 1)
	go func() {
		_, err := puppetTry(d, to, puppetOrder{Hold: file})
		outcome <- err
	}()
	d.Await("output", "line=holding for "+file)
	return outcome
}

// procService defines a plain process, a shell with one child, that is ready once setUp has run.
func procService(name, setUp string, keys ...string) string {
	return fmt.Sprintf(`[process.%s]
command = '''
sleep 600 &
%s
: >up.$$
until wait; do :; done'''
ready = { command = "test -e up.$SCHEDULD_PID", interval = "20ms" }
%s
`, name, setUp, strings.Join(keys, "\n"))
}

// procUntil is shell that waits for a file.
func procUntil(file string) string { return "until [ -e " + file + " ]; do sleep 0.02; done" }

// procLingers is the set-up of a service that, told to stop, does so once file exists.
func procLingers(file string) string {
	return "trap 'echo lingering; " + procUntil(file) + "; exit 0' TERM"
}

// procClock is a job by whose runs a test sees time pass, and the daemon work.
const procClock = "[job.clock]\nevery = '100ms'\ncommand = 'true'\n"

func procAwaitTicks(d *daemontest.Daemon, n int) {
	d.T.Helper()
	d.AwaitN(len(d.Events("job.finished", "job=clock"))+n, "job.finished", "job=clock")
}

// procPrinted returns the number in the first line of output that starts with label.
func procPrinted(d *daemontest.Daemon, label string) int {
	d.T.Helper()
	return testkit.Must(strconv.Atoi(strings.TrimPrefix(d.Await("output", "line~"+label+" ").Text("line"), label+" ")))
}

// procWrapped returns "scheduld serve" as the last arguments of another command.
func procWrapped(site *daemontest.Site, wrapper ...string) *exec.Cmd {
	cmd := site.Command("serve")
	cmd.Path, cmd.Args = testkit.Must(exec.LookPath(wrapper[0])), append(wrapper, cmd.Args...)
	return cmd
}

func procKill(t testing.TB, pid int) {
	t.Helper()
	if pid <= 1 {
		t.Fatalf("%d is not the pid of a child", pid)
	}
	if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
}

func procExpectGone(t testing.TB, pids ...int) {
	t.Helper()
	if i := slices.IndexFunc(pids, testkit.Alive); i >= 0 {
		t.Errorf("pid %d, of %v, is alive", pids[i], pids)
	}
}

// procExpectUntouched expects the first instances of a process to be running with these pids.
func procExpectUntouched(d *daemontest.Daemon, name string, pids ...int) {
	d.T.Helper()
	instances := d.Instances(name)
	for i, pid := range pids {
		if i >= len(instances) || instances[i].PID != pid || instances[i].State != "running" {
			d.T.Fatalf("%s is %+v, want it running as %v", name, instances, pids)
		}
	}
}

func procNeedRoot(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("this takes root")
	}
}
