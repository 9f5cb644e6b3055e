package examples

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/scheduld/scheduld/internal/daemontest"
	"github.com/scheduld/scheduld/internal/dbtest"
	"github.com/scheduld/scheduld/internal/testkit"
)

func TestMain(m *testing.M) { daemontest.Main(m) }

func serve(t *testing.T, name string) *daemontest.Daemon {
	t.Helper()
	return copyOf(t, name).Serve()
}

// copyOf copies an example, amid links to the rest of the repository.
func copyOf(t *testing.T, name string) *daemontest.Site {
	t.Helper()
	t.Parallel()
	root := testkit.ShortTempDir(t)
	for _, entry := range []string{"clients", "go.mod", "go.sum", "internal", "ipc"} {
		if err := os.Symlink(testkit.Must(filepath.Abs("../"+entry)), filepath.Join(root, entry)); err != nil {
			t.Fatal(err)
		}
	}
	site := &daemontest.Site{T: t, Dir: filepath.Join(root, "examples", name)}
	if err := os.CopyFS(site.Dir, os.DirFS(name)); err != nil {
		t.Fatal(err)
	}
	return site
}

func stopWithoutErrors(d *daemontest.Daemon) {
	d.T.Helper()
	d.Stop()
	if trouble := append(d.Events("", "level=error"), d.Events("output", "line~handler failed")...); len(trouble) > 0 {
		d.T.Errorf("the log has errors: %v", trouble)
	}
}

func TestTicker(t *testing.T) {
	testkit.Program(t, "python3", "python3")
	d := serve(t, "ticker")
	cleared := d.Await("output", "line=cleared the tick")
	if lasted := cleared.Time("time").Sub(d.Await("process.started").Time("time")); lasted < 10*time.Second {
		t.Errorf("the tick was cleared after %v", lasted)
	}
	for _, tick := range d.AwaitN(4, "output", "line~tick for ") {
		slot := testkit.Must(time.Parse(time.RFC3339, strings.TrimPrefix(tick.Text("line"), "tick for ")))
		if slot.UnixNano()%int64(2*time.Second) != 0 {
			t.Errorf("%v is not an even second", slot)
		}
	}
	stopWithoutErrors(d)
}

func TestQueue(t *testing.T) {
	testkit.Program(t, "php", "php-cli")
	d := serve(t, "queue")
	d.Await("output", "process=till", "instance=0", "line=an order from consumer/0 makes 750 cents")
	if elsewhere := d.Events("output", "instance=1"); len(elsewhere) > 0 {
		t.Errorf("worker 1 got orders: %v", elsewhere)
	}
}

func TestCache(t *testing.T) {
	testkit.Program(t, "node", "nodejs")
	d := serve(t, "cache")
	expectPrice := func(want string) {
		t.Helper()
		for _, worker := range []string{"prices/0", "prices/1", "prices/2"} {
			if got := strings.TrimSpace(d.Run("task", worker, "tea")); got != want {
				t.Errorf("%s says %s, want %s", worker, got, want)
			}
		}
	}
	expectPrice("250")
	d.Write("prices.json", `{"tea": 275}`)
	d.Await("output", "instance=0", "line=reloaded by prices/1 and prices/2")
	expectPrice("275")
	stopWithoutErrors(d)
}

func TestPrimes(t *testing.T) {
	d := serve(t, "primes")
	if got := strings.TrimSpace(d.Run("task", "splitter", `{"from": 0, "to": 1000000}`)); got != "78498" {
		t.Errorf("counted %s primes below a million", got)
	}
	stopWithoutErrors(d)
}

func TestShop(t *testing.T) {
	testkit.Program(t, "php", "php-cli")
	s := copyOf(t, "shop")
	server := dbtest.New(t, dbtest.MariaDB)
	work, media := server.Database(t), server.Database(t)
	s.Env = []string{"WORK_URL=" + work.URL, "MEDIA_URL=" + media.URL}
	s.Run("run", "seed")
	s.Expect(1, "run", "images")
	if failed := s.Run("history", "images", "--failed"); !strings.Contains(failed, "id = 42") {
		t.Errorf("got %s", failed)
	}
	work.Exec("UPDATE goods_images SET image_url = 'https://img.shop.example/mended.jpg' WHERE id = 42")
	if again := s.Expect(0, "run", "images").Stderr; !strings.Contains(again, ", 1 row") {
		t.Errorf("got %s", again)
	}
	if got := media.Text("SELECT source, count(*) FROM images GROUP BY source ORDER BY source"); got != "goods_images 27000,goods_sku 19500,goods_spu 12000" {
		t.Errorf("got %s", got)
	}
}
