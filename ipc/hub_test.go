package ipc_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/scheduld/scheduld/internal/testkit"
	"github.com/scheduld/scheduld/ipc"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A testHub has one process, w, whose workers the test plays over real sockets.
type testHub struct {
	*ipc.Hub
	t        *testing.T
	mu       sync.Mutex
	problems []ipc.Problem
}

func newHub(t *testing.T, instances int) *testHub {
	t.Parallel()
	h := &testHub{t: t}
	h.Hub = ipc.NewHub(func(p ipc.Problem) {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.problems = append(h.problems, p)
	})
	t.Cleanup(h.Close)
	h.Expect("w", slices.Repeat([]bool{true}, instances))
	return h
}

func (h *testHub) awaitProblem(worker, text string) {
	h.t.Helper()
	testkit.Eventually(h.t, "a problem of "+worker+" with "+text, func() bool {
		h.mu.Lock()
		defer h.mu.Unlock()
		return slices.ContainsFunc(h.problems, func(p ipc.Problem) bool {
			return p.Worker.String() == worker && strings.Contains(p.Err.Message, text)
		})
	})
}

type answer struct {
	data string
	err  error
}

// task starts a task, and returns once the hub has it.
func (h *testHub) task(ctx context.Context, task ipc.Task) <-chan answer {
	load := func() int { l := h.Load("w"); return l.Queued + l.Running }
	before, answers := load(), make(chan answer, 1)
	go func() {
		data, err := h.Task(ctx, task)
		answers <- answer{string(data), err}
	}()
	testkit.Eventually(h.t, "the task to arrive", func() bool { return load() > before || len(answers) > 0 })
	return answers
}

func (h *testHub) expectCode(answers <-chan answer, code string) {
	h.t.Helper()
	got := testkit.Receive(h.t, answers)
	if failure, ok := errors.AsType[*ipc.Error](got.err); !ok || failure.Code != code {
		h.t.Fatalf("got %+v, want the code %s", got, code)
	}
}

type wire struct {
	*ipc.Peer
	t     *testing.T
	file  *os.File
	lines *bufio.Reader
}

func (h *testHub) attach(instance, maxTasks int) *wire {
	peer, file, err := h.Attach(ipc.Address{Process: "w", Instance: instance}, maxTasks)
	if err != nil {
		h.t.Fatal(err)
	}
	h.t.Cleanup(func() { peer.Close(); file.Close() })
	return &wire{peer, h.t, file, bufio.NewReader(file)}
}

func (h *testHub) ready(instance, concurrency int) *wire {
	w := h.attach(instance, 0)
	w.say(`{"op":"ready","concurrency":%d}`, concurrency)
	testkit.Receive(h.t, w.Ready())
	return w
}

func (w *wire) say(format string, args ...any) {
	if _, err := fmt.Fprintf(w.file, format+"\n", args...); err != nil {
		w.t.Error(err)
	}
}

type received struct {
	Op, From   string
	ID, Data   json.RawMessage
	Error      ipc.Error
	Generation int
}

func (w *wire) next() (m received) {
	w.t.Helper()
	line, err := w.lines.ReadBytes('\n')
	if err := errors.Join(err, json.Unmarshal(line, &m)); err != nil {
		w.t.Fatalf("%.200s: %v", line, err)
	}
	return m
}

func (w *wire) expect(op, data string) received {
	w.t.Helper()
	m := w.next()
	if m.Op != op || string(m.Data) != data || m.Error.Code != "" {
		w.t.Fatalf("got %s %.200s %+v, want %s %.200s", m.Op, m.Data, m.Error, op, data)
	}
	return m
}

func (w *wire) expectCode(code string) {
	w.t.Helper()
	if m := w.next(); m.Op != "reply" || m.Error.Code != code {
		w.t.Fatalf("got %s %+v, want the code %s", m.Op, m.Error, code)
	}
}

func (w *wire) echo(data string) {
	w.t.Helper()
	w.say(`{"op":"reply","id":%s,"data":%s}`, w.expect("task", data).ID, data)
}

// sync proves that the hub has handled all that w said, and has sent it nothing.
func (w *wire) sync() {
	w.t.Helper()
	w.say(`{"op":"no such op","id":"sync"}`)
	w.expectCode(ipc.CodeUnknownOp)
}

func anyWorker(data string) ipc.Task { return ipc.Task{To: "w", Data: json.RawMessage(data)} }

func TestDataPassesThroughByteForByte(t *testing.T) {
	h := newHub(t, 2)
	a, b := h.ready(0, 1), h.ready(1, 1)
	for _, data := range []string{`{"n": 18446744073709551615.0, "s":"\u00e9<é"}`, `"` + strings.Repeat("x", ipc.MaxData-2) + `"`} {
		a.say(`{"future":[1],"data":%s,"to":"w\/1","op":"send"}`+"\r", data)
		if m := b.expect("message", data); m.From != "w/0" || m.ID != nil {
			t.Errorf("from %s with the id %s", m.From, m.ID)
		}
	}
}

func TestMessagesWaitForAnInstanceInOrder(t *testing.T) {
	h := newHub(t, 2)
	a := h.ready(0, 1)
	a.say(`{"op":"send","to":"w/1","data":1}`)
	a.say(`{"op":"task","to":"w/1","data":2}`)
	a.say(`{"op":"task","to":"w/1","data":3}`)
	a.say(`{"op":"send","to":"w/1","data":4}`)
	a.sync()
	b := h.ready(1, 1)
	b.expect("message", "1")
	b.echo("2")
	b.expect("task", "3")
	b.expect("message", "4")
}

func TestStoppingAnInstanceFailsWhatWaitsForIt(t *testing.T) {
	h := newHub(t, 1)
	if err := h.Send("test", "w/0", nil); err != nil {
		t.Fatal(err)
	}
	waiting := h.task(t.Context(), anyWorker("1"))
	h.Expect("w", []bool{false})
	h.expectCode(waiting, ipc.CodeNotRunning)
	h.awaitProblem("w/0", "dropped a message from test")
	h.expectCode(h.task(t.Context(), anyWorker("1")), ipc.CodeNotRunning)
}

func TestTasksRespectConcurrency(t *testing.T) {
	h := newHub(t, 2)
	a, b := h.ready(0, 2), h.ready(1, 1)
	var answers []<-chan answer
	for n := range 4 {
		answers = append(answers, h.task(t.Context(), anyWorker(fmt.Sprint(n))))
	}
	if load := h.Load("w"); load != (ipc.Load{Capacity: 3, Running: 3, Queued: 1}) {
		t.Fatalf("%+v", load)
	}
	b.echo("1")
	b.echo("3")
	a.echo("0")
	a.echo("2")
	for n, answer := range answers {
		if got := testkit.Receive(t, answer); got.data != fmt.Sprint(n) || got.err != nil {
			t.Errorf("task %d: %+v", n, got)
		}
	}
}

func TestTasksForAWorkerThatIsFarBehindStayInTheQueue(t *testing.T) {
	h := newHub(t, 1)
	w := h.ready(0, ipc.MaxConcurrency)
	big := `"` + strings.Repeat("x", ipc.MaxBacklog+1<<20) + `"`
	first, second := h.task(t.Context(), anyWorker(big)), h.task(t.Context(), anyWorker("2"))
	if load := h.Load("w"); load.Running != 1 || load.Queued != 1 {
		t.Errorf("the load is %+v, want one task held back", load)
	}
	id := w.expect("task", big).ID
	w.say(`{"op":"reply","id":%s}`, id)
	w.echo("2")
	if err := errors.Join(testkit.Receive(t, first).err, testkit.Receive(t, second).err); err != nil {
		t.Error(err)
	}
}

func TestAWaitingTaskHoldsUpOnlyItsOwnSender(t *testing.T) {
	h := newHub(t, 1)
	for _, data := range []string{"1", "2"} {
		h.task(t.Context(), ipc.Task{To: "w/0", From: "busy", Data: json.RawMessage(data)})
	}
	if err := errors.Join(h.Send("busy", "w/0", json.RawMessage("3")), h.Send("other", "w/0", json.RawMessage("4"))); err != nil {
		t.Fatal(err)
	}
	w := h.ready(0, 1)
	first := w.expect("task", "1")
	w.say(`{"op":"ready","id":"sync"}`)
	w.expect("message", "4")
	w.expect("reply", "")
	w.say(`{"op":"reply","id":%s}`, first.ID)
	w.echo("2")
	w.expect("message", "3")
}

func TestAWorkersErrorIsKeptInAnyShape(t *testing.T) {
	h := newHub(t, 1)
	w := h.ready(0, 1)
	for shape, want := range map[string]ipc.Error{
		`{"code":"mine","message":"no"}`: {Code: "mine", Message: "no"},
		`"no"`:                           {Code: ipc.CodeFailed, Message: "no"},
		`[1]`:                            {Code: ipc.CodeFailed, Message: "[1]"},
	} {
		answers := h.task(t.Context(), anyWorker("1"))
		w.say(`{"op":"reply","id":%s,"error":%s}`, w.next().ID, shape)
		if got, _ := errors.AsType[*ipc.Error](testkit.Receive(t, answers).err); got == nil || *got != want {
			t.Errorf("%s: got %+v", shape, got)
		}
	}
}

func TestADeathFailsItsTaskAndKeepsTheQueue(t *testing.T) {
	h := newHub(t, 1)
	w := h.ready(0, 2)
	answered, running, queued := h.task(t.Context(), anyWorker("1")), h.task(t.Context(), anyWorker("2")), h.task(t.Context(), ipc.Task{To: "w/0", Data: []byte("3")})
	first := w.next()
	w.say(`{"op":"ready","concurrency":1}`)
	w.say(`{"op":"reply","id":%s,"data":"last words"}`, first.ID)
	w.Close()
	if got := testkit.Receive(t, answered); got.data != `"last words"` {
		t.Errorf("%+v", got)
	}
	h.expectCode(running, ipc.CodeWorkerDied)
	h.ready(0, 1).echo("3")
	if got := testkit.Receive(t, queued); got.err != nil {
		t.Error(got.err)
	}
}

func TestOnlyARunningTaskRetiresItsWorkerOnTimeout(t *testing.T) {
	h := newHub(t, 1)
	w := h.ready(0, 1)
	ctx, cancel := context.WithCancel(t.Context())
	running := h.task(ctx, anyWorker("1"))
	h.expectCode(h.task(t.Context(), ipc.Task{To: "w", Timeout: time.Millisecond}), ipc.CodeTimeout)
	if len(w.Retired()) > 0 {
		t.Fatal("retired for a task that it never had")
	}
	cancel()
	if got := testkit.Receive(t, running); !errors.Is(got.err, context.Canceled) {
		t.Errorf("%+v", got)
	}
	testkit.Receive(t, w.Retired())
	w.echo("1") // too late, and harmless
	if err := w.Drain(t.Context()); err != nil || h.Load("w").Capacity != 0 {
		t.Errorf("%v, %+v", err, h.Load("w"))
	}
}

func TestMaxTasksIsExact(t *testing.T) {
	h := newHub(t, 1)
	for n := range 3 {
		h.task(t.Context(), anyWorker(fmt.Sprint(n)))
	}
	w := h.attach(0, 2)
	w.say(`{"op":"ready","concurrency":8}`)
	if r := testkit.Receive(t, w.Retired()); r.Fault || h.Load("w") != (ipc.Load{Running: 2, Queued: 1}) {
		t.Errorf("%+v, %+v", r, h.Load("w"))
	}
}

func TestADrainWaitsForRepliesAndStillServes(t *testing.T) {
	h := newHub(t, 2)
	a := h.ready(0, 2)
	running := h.task(t.Context(), anyWorker("1"))
	held := a.next()
	b := h.ready(1, 1)
	drained := make(chan error, 1)
	go func() { drained <- a.Drain(t.Context()) }()
	testkit.Eventually(t, "the drain to begin", func() bool { return h.Load("w").Capacity == 1 })

	a.say(`{"op":"task","id":1,"to":"w","data":2}`)
	b.echo("2")
	a.expect("reply", "2")
	if len(drained) > 0 {
		t.Fatal("drained with a task running")
	}
	a.say(`{"op":"reply","id":%s}`, held.ID)
	if err := errors.Join(testkit.Receive(t, drained), testkit.Receive(t, running).err); err != nil {
		t.Error(err)
	}
}

func TestATaskThatOnlyItsSenderCouldTakeFailsAtOnce(t *testing.T) {
	h := newHub(t, 1)
	w := h.ready(0, 1)
	for _, to := range []string{"w", "w/0"} {
		w.say(`{"op":"task","id":1,"to":%q}`, to)
		w.expectCode(ipc.CodeWouldDeadlock)
	}
	w.say(`{"op":"ready","concurrency":2}`)
	w.say(`{"op":"task","id":2,"to":"w","data":5}`)
	w.echo("5")
	w.expect("reply", "5")
}

func TestBroadcastsNameWhoAcknowledged(t *testing.T) {
	h := newHub(t, 4)
	sender, good, failing, dying := h.ready(0, 1), h.ready(1, 1), h.ready(2, 1), h.ready(3, 1)
	sender.say(`{"op":"broadcast","id":1,"data":7}`)
	good.say(`{"op":"reply","id":%s}`, good.expect("message", "7").ID)
	failing.say(`{"op":"reply","id":%s,"error":"no"}`, failing.next().ID)
	dying.Close()
	sender.expect("reply", `{"acked":["w/1"],"missing":["w/2","w/3"]}`)

	sender.say(`{"op":"broadcast","id":2,"to":"w","timeout":"1ms"}`)
	sender.expect("reply", `{"acked":[],"missing":["w/1","w/2","w/3"]}`)
}

func TestReloadReachesWorkersThatAreStarting(t *testing.T) {
	h := newHub(t, 2)
	w, acks := h.attach(0, 0), make(chan ipc.Acks)
	go func() { acks <- h.Reload(t.Context(), 2, []string{"w"}) }()
	w.say(`{"op":"ready"}`)
	m := w.expect("reload", "")
	w.say(`{"op":"reply","id":%s}`, m.ID)
	if got := testkit.Receive(t, acks); m.Generation != 2 || !slices.Equal(got.Acked, []string{"w/0"}) || len(got.Missing) > 0 {
		t.Errorf("generation %d, %+v", m.Generation, got)
	}
}

func TestBadMessagesHarmNobody(t *testing.T) {
	h := newHub(t, 1)
	w := h.ready(0, 1)
	for line, code := range map[string]string{
		`{"op":"dance","id":1}`:                                                  ipc.CodeUnknownOp,
		`{"op":"send","id":1,"to":"x/0"}`:                                        ipc.CodeUnknownAddress,
		`{"op":"send","id":1,"to":"w"}`:                                          ipc.CodeUnknownAddress,
		`{"op":"task","id":1,"to":"w/9"}`:                                        ipc.CodeUnknownAddress,
		`{"op":"task","id":1}`:                                                   ipc.CodeBadMessage,
		`{"op":"task","id":1,"to":5}`:                                            ipc.CodeBadMessage,
		`{"op":"task","id":1,"to":"w","timeout":5}`:                              ipc.CodeBadMessage,
		`{"op":"ready","id":1,"concurrency":0}`:                                  ipc.CodeBadMessage,
		`{"op":"send","id":1,"to":"w/0","data":[1,}`:                             ipc.CodeBadMessage,
		`{"op":"send","id":1,"to":"w/0"}{"op":"x"}`:                              ipc.CodeBadMessage,
		`{"op":"send","id":1,"to":"w/0","data":"` + "\xff\"}":                    ipc.CodeBadMessage,
		`{"op":"send","id":1,"data":` + strings.Repeat("[", 1<<20):               ipc.CodeBadMessage,
		`{"op":"send","id":1,"data":"` + strings.Repeat("x", ipc.MaxLine) + `"}`: ipc.CodeTooLarge,
	} {
		w.say("%s", line)
		w.expectCode(code)
	}
	w.say("Warning: undefined index")
	h.awaitProblem("w/0", "Warning: undefined index")

	answers := h.task(t.Context(), anyWorker("1"))
	w.say(`{"op":"reply","id":%s,"data":NaN}`, w.next().ID)
	h.expectCode(answers, ipc.CodeBadMessage)
}

func TestRequestsAndQueuesAreBounded(t *testing.T) {
	h := newHub(t, 2)
	w := h.ready(0, 1)
	for id := range ipc.MaxRequests + 1 {
		w.say(`{"op":"task","id":%d,"to":"w/1"}`, id)
	}
	w.expectCode(ipc.CodeLimit)
	for range ipc.MaxQueuedTasks {
		w.say(`{"op":"task","to":"w/1"}`)
	}
	h.awaitProblem("w/0", "the queue of w is full")
	if queued := h.Load("w").Queued; queued != ipc.MaxQueuedTasks {
		t.Errorf("%d tasks wait", queued)
	}
}

const floodLines = 3 * ipc.MaxBacklog >> 16

func (w *wire) flood(to string) {
	for n := range floodLines {
		w.say(`{"op":"send","to":%q,"data":[%d,"%s"]}`, to, n, strings.Repeat("x", 64<<10))
	}
}

func TestASlowReaderSlowsItsSenderAndLosesNothing(t *testing.T) {
	h := newHub(t, 2)
	a, b := h.ready(0, 1), h.ready(1, 1)
	var flood sync.WaitGroup
	flood.Go(func() { a.flood("w/1") })
	for n := range floodLines {
		if m := b.next(); !strings.HasPrefix(string(m.Data), fmt.Sprintf("[%d,", n)) {
			t.Fatalf("message %d is %.20s", n, m.Data)
		}
	}
	flood.Wait()
}

func TestDeafWorkersThatFloodEachOtherDoNotDeadlock(t *testing.T) {
	h := newHub(t, 3)
	a, b, bystander := h.ready(0, 1), h.ready(1, 1), h.ready(2, 1)
	var floods sync.WaitGroup
	floods.Go(func() { a.flood("w/1") })
	floods.Go(func() { b.flood("w/0") })
	bystander.sync()
	floods.Wait()
	h.awaitProblem("w/0", "w/1 is not reading")
	h.awaitProblem("w/1", "w/0 is not reading")
}

func TestAWorkerThatNeverReadsItsRepliesIsCutOff(t *testing.T) {
	h := newHub(t, 1)
	h.HandleInOrder("big", func(context.Context, ipc.Request) (json.RawMessage, error) {
		return []byte(`"` + strings.Repeat("x", 10<<20) + `"`), nil
	})
	w := h.ready(0, 1)
	w.say("%s", strings.Repeat(`{"op":"big","id":1}`+"\n", 4))
	if r := testkit.Receive(t, w.Retired()); !r.Fault || r.HungUp {
		t.Errorf("%+v", r)
	}
}

func TestHandlersRunOffTheReadLoopAndEndWithTheirPeer(t *testing.T) {
	h := newHub(t, 1)
	ended := make(chan struct{})
	h.Handle("hang", func(ctx context.Context, _ ipc.Request) (json.RawMessage, error) {
		<-ctx.Done()
		close(ended)
		return nil, ctx.Err()
	})
	h.Handle("double", func(_ context.Context, r ipc.Request) (json.RawMessage, error) {
		var args struct{ N int }
		err := r.Decode(&args)
		return fmt.Append(nil, 2*args.N), err
	})
	w := h.ready(0, 1)
	w.say(`{"op":"hang","id":1}`)
	w.say(`{"op":"double","id":2,"n":21}`)
	w.expect("reply", "42")
	w.say(`{"op":"double","id":3,"n":"x"}`)
	w.expectCode(ipc.CodeBadMessage)
	w.Close()
	testkit.Receive(t, ended)
	if _, err := io.ReadAll(w.lines); err != nil {
		t.Errorf("the worker saw no clean end: %v", err)
	}
}

func TestHasReadFollowsTheWorker(t *testing.T) {
	w := newHub(t, 1).ready(0, 1)
	position, sent := w.Fire(ipc.TimerFire{Timer: []byte("3"), Slot: time.Now()})
	if !sent || w.HasRead(position) {
		t.Fatalf("sent: %v; read: %v", sent, w.HasRead(position))
	}
	if w.expect("timer", ""); !w.HasRead(position) {
		t.Error("still unread")
	}
}

func TestUnreadMessagesAreReportedAtDeath(t *testing.T) {
	h := newHub(t, 1)
	w := h.ready(0, 1)
	if err := errors.Join(h.Send("test", "w/0", nil), w.file.Close()); err != nil {
		t.Fatal(err)
	}
	h.awaitProblem("w/0", "may be lost")
}
