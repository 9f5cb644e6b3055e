package action_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/scheduld/scheduld/internal/dbtest"
	"github.com/scheduld/scheduld/internal/testkit"
	"github.com/scheduld/scheduld/ipc"
	"github.com/scheduld/scheduld/jobs"
	"github.com/scheduld/scheduld/jobs/action"
	"github.com/scheduld/scheduld/jobs/batch"
	"github.com/scheduld/scheduld/jobs/pool"
	"github.com/scheduld/scheduld/supervisor"
)

func registryOf(t *testing.T, configs ...pool.Config) *pool.Registry {
	pools := &pool.Registry{}
	if err := pools.Apply(configs); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(pools.Close)
	return pools
}

func isFinal(err error) bool { return fmt.Sprintf("%T", err) == fmt.Sprintf("%T", jobs.Final(nil)) }

// attachWorker returns the two directions of a ready worker's channel.
func attachWorker(t *testing.T, hub *ipc.Hub) (send func(string), receive func() string) {
	hub.Expect("w", []bool{true})
	peer, file, err := hub.Attach(ipc.Address{Process: "w"}, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		peer.Close()
		file.Close()
	})
	lines := bufio.NewReader(file)
	send = func(line string) { testkit.Must(fmt.Fprintln(file, line)) }
	send(`{"op":"ready"}`)
	return send, func() string { return strings.TrimSpace(testkit.Must(lines.ReadString('\n'))) }
}

func TestSQL(t *testing.T) {
	db := dbtest.New(t, dbtest.Postgres).Database(t)
	db.Exec("CREATE TABLE t (n INT PRIMARY KEY)", "CREATE SEQUENCE arrived")
	proxy := dbtest.NewProxy(t, db.Server)
	pools := registryOf(t, pool.Config{Name: "db", URL: proxy.URL(db.Name)})
	do := func(parallel bool, statements ...string) (jobs.Result, error) {
		ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
		defer cancel()
		return action.SQL{Pools: pools, Pool: "db", Statements: statements, Parallel: parallel}.Do(ctx, jobs.Run{})
	}
	if _, err := do(false, "INSERT INTO t VALUES (1)", "INSERT INTO t VALUES (1)"); err == nil || isFinal(err) || db.Text("SELECT n FROM t") != "" {
		t.Errorf("a transaction: %v", err)
	}
	if result, err := do(true, "INSERT INTO t VALUES (1)", "INSERT INTO t VALUES (1)"); !isFinal(err) || *result.Rows != 1 {
		t.Errorf("in parallel: %v", err)
	}
	// None ends until all five have begun.
	const meet = "DO $$ BEGIN PERFORM nextval('arrived'); WHILE (SELECT last_value FROM arrived) < 5 LOOP PERFORM pg_sleep(0.01); END LOOP; END $$"
	if _, err := do(true, meet, meet, meet, meet, meet); err != nil {
		t.Error(err)
	}
	proxy.CutOnce("UPDATE", dbtest.After)
	if _, err := do(false, "UPDATE t SET n = n + 1"); !isFinal(err) || !errors.Is(err, pool.ErrUnknownOutcome) {
		t.Errorf("a lost reply: %v", err)
	}
	if result, err := do(false, "SELECT n FROM t"); string(result.Data) != `{"rows":[{"n":2}],"affected":0,"insert_id":0}` {
		t.Errorf("%s, %v", result.Data, err)
	}
}

func TestWorkersQuery(t *testing.T) {
	db, cache := dbtest.New(t, dbtest.MariaDB).Database(t), dbtest.New(t, dbtest.Redis).Database(t)
	db.Exec("CREATE TABLE t (id SERIAL, b BLOB, d DECIMAL(30,10))",
		"CREATE PROCEDURE fails() BEGIN INSERT INTO t () VALUES (); INSERT INTO t (id) VALUES (1); END")
	pools := registryOf(t, pool.Config{Name: "db", URL: db.URL}, pool.Config{Name: "cache", URL: cache.URL})
	queries := action.Queries{Pools: pools, Allowed: func(_ *ipc.Peer, name string) bool { return name != "secret" }}
	hub := ipc.NewHub(func(ipc.Problem) {})
	hub.Handle("query", queries.SQL)
	hub.Handle("redis", queries.Redis)
	send, receive := attachWorker(t, hub)
	for _, c := range [][2]string{
		{`"query","pool":"db","sql":"INSERT INTO t (b, d) VALUES (?, ?) -- ?","args":[{"base64":"/wA="},1234567890123456789.25]`, `"data":{"rows":[],"affected":1,"insert_id":1}`},
		{`"query","pool":"db","statements":[{"sql":"SELECT b, d, '?' q, ? a FROM t","args":["' OR 1"]}]`, `"data":[{"rows":[{"b":{"base64":"/wA="},"d":"1234567890123456789.2500000000","q":"?","a":"' OR 1"}]`},
		{`"query","pool":"db","sql":"INSERT INTO t (id) VALUES (1)"`, `"code":"duplicate"`},
		{`"query","pool":"db","sql":"SELECT REPEAT('x', 1000) FROM seq_1_to_9000000000"`, `"code":"too_large"`},
		{`"query","pool":"db","sql":"SELECT SLEEP(900)","timeout":"50ms"`, `"code":"timeout"`},
		{`"query","pool":"db","sql":"SELECT ?","args":[[1]]`, `"code":"bad_message"`},
		{`"query","pool":"db","sql":"CALL fails()"`, `"code":"unknown_outcome"`},
		{`"query","pool":"db","statements":[{"sql":"CALL fails()"}]`, `"code":"duplicate"`},
		{`"query","pool":"db","sql":"BEGIN"`, `give its statements as one list`},
		{`"query","pool":"db","sql":"SELECT * FROM t FOR UPDATE"`, `put it in one list`},
		{`"query","pool":"db","sql":"SELECT GET_LOCK(?, 1)","args":["a"]`, `put it in one list`},
		{`"query","pool":"db","statements":[{"sql":"SELECT GET_LOCK('a', 1)"}]`, `only takes locks`},
		{`"redis","pool":"cache","args":["WATCH","k"]`, `WATCH needs`},
		{`"query","pool":"secret","sql":"SELECT 1"`, `"code":"forbidden"`},
		{`"redis","pool":"cache","args":["SETRANGE","big",20000000,"x"]`, `"data":20000001`},
		{`"redis","pool":"cache","args":["GET","big"]`, `"code":"too_large"`},
		{`"redis","pool":"cache","commands":[["SET","k",{"base64":"/w=="}],["MGET","k","none"]]`, `"data":["OK",[{"base64":"/w=="},null]]`},
	} {
		send(`{"id":1,"op":` + c[0] + "}")
		if got := receive(); !strings.Contains(got, c[1]) {
			t.Errorf("%s: got %.300s", c[0], got)
		}
	}
	_, err := action.Redis{Pools: pools, Pool: "cache", Commands: [][]any{{"INCR", "n"}, {"INCR", "k"}}}.Do(t.Context(), jobs.Run{})
	if !isFinal(err) {
		t.Errorf("a list that was partly run: %v", err)
	}
	_, err = action.Redis{Pools: pools, Pool: "cache", Commands: [][]any{{"WATCH", "n"}, {"INCR", "n"}, {"MULTI"}, {"INCR", "m"}, {"EXEC"}}}.Do(t.Context(), jobs.Run{})
	if !isFinal(err) || !strings.Contains(err.Error(), "command 5: EXEC was aborted") {
		t.Errorf("an aborted transaction: %v", err)
	}
	_, err = action.Redis{Pools: pools, Pool: "cache", Commands: [][]any{{"GET", "big"}}}.Do(t.Context(), jobs.Run{})
	if !isFinal(err) || !strings.Contains(err.Error(), "16 MiB") {
		t.Errorf("a reply that is too large: %v", err)
	}
}

// endless answers any request with a body that has no end.
type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func (e endless) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(e)}, nil
}

func TestAnEndlessBodyFailsTheRun(t *testing.T) {
	if _, err := (action.HTTP{URL: "http://127.0.0.1/", Transport: endless{}}).Do(t.Context(), jobs.Run{}); !strings.Contains(fmt.Sprint(err), "passed 1 GiB") {
		t.Error(err)
	}
}

func TestHTTPKeepsSecrets(t *testing.T) {
	seen := make(chan string, 1)
	other := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		seen <- fmt.Sprintf("%s %s %s%s", r.Method, testkit.Must(io.ReadAll(r.Body)), r.Header.Get("X-Key"), r.Referer())
	}))
	defer other.Close()
	moved := httptest.NewServer(http.RedirectHandler(other.URL, http.StatusTemporaryRedirect))
	defer moved.Close()
	missing, down := httptest.NewServer(http.NotFoundHandler()), httptest.NewServer(nil)
	defer missing.Close()
	down.Close()
	do := func(url string, event json.RawMessage) error {
		_, err := action.HTTP{URL: url + "/hunter2", Headers: map[string]string{"X-Key": "key"}}.Do(t.Context(), jobs.Run{Event: event})
		return err
	}
	if err := do(other.URL, []byte("{}")); err != nil || <-seen != "POST {} key" {
		t.Errorf("an alert: %v", err)
	}
	if err := do(moved.URL, nil); err != nil || <-seen != "GET  " {
		t.Errorf("a redirect: %v", err)
	}
	for _, url := range []string{moved.URL, missing.URL, down.URL, "ftp:/"} {
		if err := do(url, []byte("{}")); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", url, err)
		}
	}
}

func TestBatchCells(t *testing.T) {
	db, dir := dbtest.New(t, dbtest.SQLite).Database(t), t.TempDir()
	db.Exec("CREATE TABLE t (id INTEGER PRIMARY KEY)", "INSERT INTO t VALUES (1), (2)")
	ledger := testkit.Must(batch.OpenLedger(t.Context(), filepath.Join(dir, "ledger.db")))
	defer ledger.Close()
	hub := ipc.NewHub(func(ipc.Problem) {})
	send, receive := attachWorker(t, hub)
	b := action.Batch{
		Tables: []batch.Table{{Name: "t"}}, ChunkSize: 2, Cell: action.Task{Hub: hub, To: "w", Data: []byte(`{"size":9}`)},
		Pools: registryOf(t, pool.Config{Name: "db", URL: db.URL}), Source: "db", Ledger: ledger,
	}
	run := jobs.Run{Job: "job", Trigger: jobs.ByHand}
	for _, step := range []struct{ rows, reply, outcome string }{
		{`[{"id":1},{"id":2}]`, `{"failed":[{"index":1,"error":"no image"}]}`, "1 row failed, starting with id = 2 in t: no image"},
		{`[{"id":2}]`, `"ok"`, "<nil>"},
	} {
		ended := make(chan error)
		go func() {
			_, err := b.Do(t.Context(), run)
			ended <- err
		}()
		var task struct{ ID, Data json.RawMessage }
		if err := json.Unmarshal([]byte(receive()), &task); err != nil || string(task.Data) != `{"size":9,"table":"t","rows":`+step.rows+"}" {
			t.Errorf("got %s, %v", task.Data, err)
		}
		send(fmt.Sprintf(`{"op":"reply","id":%s,"data":%s}`, task.ID, step.reply))
		if err := testkit.Receive(t, ended); !strings.HasPrefix(fmt.Sprint(err), step.outcome) {
			t.Error(err)
		}
	}
	if result, err := b.Do(t.Context(), run); err != nil || !strings.HasPrefix(result.Note, "nothing to do") {
		t.Errorf("%+v, %v", result, err)
	}

	spawner := testkit.Must(supervisor.NewSpawner(supervisor.Options{}))
	defer spawner.Close(supervisor.StopOptions{})
	run.Fresh, b.Cell = true, action.Command{
		Spawner: spawner, Command: supervisor.Command{Args: []string{"sh", "-c", `cat >> "$SCHEDULD_TABLE.out"`}, Dir: dir},
		Output: func(jobs.Run) supervisor.OutputFunc { return func(supervisor.Stream, []byte) {} },
	}
	_, err := b.Do(t.Context(), run)
	if got, _ := os.ReadFile(filepath.Join(dir, "t.out")); err != nil || string(got) != "{\"id\":1}\n{\"id\":2}\n" {
		t.Errorf("got %q, %v", got, err)
	}
}
