package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/scheduld/scheduld/internal/daemontest"
	"github.com/scheduld/scheduld/internal/dbtest"
	"github.com/scheduld/scheduld/internal/testkit"
)

// docsWorkerSite has each client where a user would copy or install it.
func docsWorkerSite(t *testing.T, config string) *daemontest.Site {
	s := daemontest.NewSite(t, config)
	for to, from := range map[string]string{
		"Scheduld.php": "php/Scheduld.php", "scheduld.py": "python/scheduld.py",
		"node_modules/scheduld/package.json": "node/package.json", "node_modules/scheduld/scheduld.cjs": "node/scheduld.cjs",
	} {
		s.Write(to, string(testkit.Must(os.ReadFile("../clients/"+from))))
	}
	return s
}

func docsPHPWorker(handlerBody string) string {
	return "<?php require 'Scheduld.php'; $worker = Scheduld\\Worker::connect();\n" +
		"$worker->onTask(function ($task) use ($worker) {\n" + handlerBody + "}); $worker->run();"
}

func docsWorkers(t *testing.T, blocks []string) {
	for _, w := range []struct{ program, debianPackage, file, code string }{
		{"php", "php-cli", "worker.php", blocks[1]},
		{"python3", "python3", "worker.py", blocks[2]},
		{"node", "nodejs", "worker.mjs", blocks[3]},
	} {
		t.Run(w.program, func(t *testing.T) {
			testkit.Program(t, w.program, w.debianPackage)
			s := docsWorkerSite(t, docsAdapt(t, blocks[0], "php worker.php", w.program+" "+w.file))
			s.Write(w.file, w.code)
			docsRun(s.Serve().Site, "scheduld task shout hello", `"HELLO"`)
		})
	}
	t.Run("go", func(t *testing.T) {
		s := daemontest.NewSite(t, docsAdapt(t, blocks[0], "php worker.php", "./worker"))
		s.Write("go.mod", fmt.Sprintf("module worker\ngo 1.27.0\nrequire %s v0.0.0\nreplace %[1]s => %q\n", module, testkit.Must(filepath.Abs(".."))))
		s.Write("go.sum", string(testkit.Must(os.ReadFile("../go.sum"))))
		s.Write("main.go", `package main; import ("context"; "log"; "strings"; "`+module+`/ipc"); func main() {`+blocks[4]+"}")
		docsRun(s, "go build -mod=mod", "")
		docsRun(s.Serve().Site, "scheduld task shout hello", `"HELLO"`)
	})
}

func docsCallsAtOnce(t *testing.T, blocks []string) {
	testkit.Program(t, "php", "php-cli")
	testkit.Program(t, "python3", "python3")
	s := docsWorkerSite(t, `
pool.shop      = { url = "sqlite:shop.db" }
job.seed       = { pool = "shop", sql = ["CREATE TABLE orders AS VALUES (1), (2)", "CREATE TABLE goods AS VALUES (1)"] }
process.counts = { command = "php counts.php", worker = true, pools = "shop" }
process.images = { command = "php images.php", worker = true }
process.sizes  = { command = "python3 sizes.py", worker = true }`)
	s.Write("counts.php", docsPHPWorker(blocks[0]))
	s.Write("images.php", docsPHPWorker("return strlen($task->data);"))
	s.Write("sizes.py", "import scheduld\nworker = scheduld.connect()\n@worker.on_task\ndef measure(task):\n images = task.data\n "+
		strings.ReplaceAll(blocks[1], "\n", "\n ")+"return sizes\nworker.run()")
	s.Serve().Run("run", "seed")
	docsRun(s, `scheduld task counts null; scheduld task sizes '["a", "bcd"]'`, "[2,1]\n[1,3]\n")
}

func docsSwoole(t *testing.T, blocks []string) {
	testkit.Program(t, "php", "php-cli")
	shop, cache := dbtest.Shared(t, dbtest.MariaDB).Database(t), dbtest.Shared(t, dbtest.Redis).Database(t)
	s := docsWorkerSite(t, docsAdapt(t, blocks[0], "mysql://app@127.0.0.1/shop", shop.URL, "redis://127.0.0.1", cache.URL))
	s.Write("worker.php", blocks[1]+`function resize($path) { return "small $path"; }`)
	docsRun(s.Serve().Site, `scheduld task images '{"path": "a.jpg"}'`, `"small a.jpg"`)
}

func docsWorkerCommands(t *testing.T, blocks []string) {
	testkit.Program(t, "php", "php-cli")
	s := docsWorkerSite(t, blocks[0])
	s.Write("worker.php", `<?php require 'Scheduld.php'; $worker = Scheduld\Worker::connect();
$echo = function ($message) { echo json_encode($message->data), "\n"; return $message->data; };
$worker->onTask($echo); $worker->onMessage($echo); $worker->run();`)
	d := s.Serve()
	d.AwaitRunning("images", 4)
	docsRun(s, blocks[1], `{"resize":42}`)
	d.Await("output", "instance=0", `line={"flush":true}`)
	d.AwaitN(4, "output", `line="reload"`)
	d.Await("output", `line={"kind":"heartbeat"}`)
}

func docsPools(t *testing.T, blocks []string) {
	shop, cache := dbtest.Shared(t, dbtest.MariaDB).Database(t), dbtest.Shared(t, dbtest.Redis).Database(t)
	shop.Exec("CREATE TABLE goods AS SELECT 7 AS id", "CREATE TABLE sessions AS SELECT NOW() - INTERVAL 1 DAY AS expires_at")
	s := daemontest.NewSite(t, docsAdapt(t, blocks[0], "mysql://app@127.0.0.1:3306/shop", shop.URL)+fmt.Sprintf(`
[pool.cache]
url = %q
[process.raw]
command = "cat requests >&3; cat <&3"
worker  = true
pools   = ["shop", "cache"]`, cache.URL))
	s.Env = []string{"DB_PASSWORD="}
	s.Write("requests", docsAdapt(t, blocks[1], "…", "SELECT 1 AS one"))
	d := s.Serve()
	d.Await("output", `line~"id":1,"data":{"rows":[{"id":7}]`)
	d.AwaitN(4, "output", `line~"data":`)
	if d.Run("run", "expire"); shop.Text("SELECT count(*) FROM sessions") != "0" {
		t.Error("the session is still there")
	}
}
