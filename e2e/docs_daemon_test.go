package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/scheduld/scheduld/internal/daemontest"
	"github.com/scheduld/scheduld/internal/dbtest"
	"github.com/scheduld/scheduld/internal/testkit"
)

// docsShop returns a database with one event to purge and one order to archive, and one of each to keep.
func docsShop(t *testing.T) *dbtest.DB {
	db := dbtest.Shared(t, dbtest.MariaDB).Database(t)
	db.Exec("CREATE TABLE events (id int PRIMARY KEY, created_at datetime)", "INSERT INTO events VALUES (1, '2000-01-01'), (2, NOW())",
		"CREATE TABLE orders (id int PRIMARY KEY, closed_at datetime)", "INSERT INTO orders VALUES (1, '2000-01-01'), (2, NULL)")
	return db
}

func docsFirstFile(t *testing.T, blocks []string) {
	shop := docsShop(t)
	s := daemontest.NewSite(t, docsAdapt(t, blocks[0], "mysql://app@127.0.0.1/shop", shop.URL))
	s.Env = []string{"DB_PASSWORD="}
	docsStandIn(s, "bin/php", "exec sleep 1000")
	docsStandIn(s, "bin/report", "echo reported")
	s.Serve().AwaitRunning("queue", 4)
	docsRun(s, "scheduld run purge; scheduld run report", "reported")
	if left := shop.Text("SELECT id FROM events"); left != "2" {
		t.Errorf("the events %s are left", left)
	}
}

func runPurgeExample(t *testing.T, blocks []string) {
	shop := docsShop(t)
	s := daemontest.NewSite(t, fmt.Sprintf("pool.shop.url = %q\n", shop.URL)+blocks[0])
	docsRun(s, "scheduld run purge --dry-run; scheduld run purge", "DELETE FROM")
	if ids := shop.Text("SELECT id FROM events"); ids != "2" {
		t.Errorf("remaining ids = %s, expected 2", ids)
	}
}

func runArchiveExample(t *testing.T, blocks []string) {
	shop, archive := docsShop(t), docsShop(t)
	archive.Exec("DELETE FROM orders")
	s := daemontest.NewSite(t, fmt.Sprintf("pool.shop.url = %q\npool.archive.url = %q\n", shop.URL, archive.URL)+blocks[0])
	docsRun(s, "scheduld check --connect; scheduld run archive", "can archive")
	if kept, moved := shop.Text("SELECT id FROM orders"), archive.Text("SELECT id FROM orders"); kept != "2" || moved != "1" {
		t.Errorf("kept ids = %s, moved ids = %s, expected 2 and 1", kept, moved)
	}
}

func docsAlerts(t *testing.T, blocks []string) {
	const failing = "[job.broken]\nafter = '0s'\ncommand = 'false'"
	mail := daemontest.NewSite(t, blocks[0]+failing)
	docsStandIn(mail, "bin/mail", "cat")
	mail.Serve().Await("output", "job=mail", `line~"alert":"failing"`)

	requests := make(chan string, 100)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.URL.Path != "/alive" { // which comes whenever a minute starts
			requests <- r.URL.Path + " " + string(body)
		}
	}))
	t.Cleanup(server.Close)
	s := daemontest.NewSite(t, blocks[1]+blocks[2]+failing)
	s.Env = []string{"CHAT_WEBHOOK_URL=" + server.URL + "/chat", "BACKUP_PING_URL=" + server.URL + "/backup", "ALIVE_PING_URL=" + server.URL + "/alive"}
	docsStandIn(s, "bin/backup", "")
	s.Serve()
	chat := testkit.Receive(t, requests)
	docsRun(s, "scheduld run backup; scheduld run alive", "")
	if ping := testkit.Receive(t, requests); !strings.HasPrefix(chat, "/chat ") || !strings.Contains(chat, `"text":`) || !strings.HasPrefix(ping, "/backup") {
		t.Errorf("got %s\nand %s", chat, ping)
	}
}

func docsEnvFile(t *testing.T, blocks []string) {
	s := daemontest.NewSite(t, `job.show = { command = 'printf "%s|" "$PLAIN" "$PASSWORD" "$BANNER" "$URL"', env_file = ".env" }`)
	s.Env = []string{"HOST=shop.example"}
	s.Write(".env", blocks[0])
	docsRun(s, "scheduld run show", "two words|pa$$${word}|two\nlines|https://shop.example/api|")
}

func docsWhy(t *testing.T, blocks []string) {
	d := daemontest.Serve(t, `process.queue.command = "echo 'SQLSTATE[HY000] [2002] Connection refused' >&2; exit 1"`)
	figures := regexp.MustCompile(`(\d[\d.]*(µs|ms|s|m)?)+`)
	command, want, _ := strings.Cut(blocks[0], "\n")
	testkit.Eventually(t, "the answer\n"+want, func() bool {
		got := d.Run(strings.Fields(strings.TrimPrefix(command, "$ scheduld"))...)
		return figures.ReplaceAllString(got, "N") == figures.ReplaceAllString(want, "N")
	})
}

func docsLog(t *testing.T, blocks []string) {
	s := daemontest.NewSite(t, blocks[1]+"[job.report]\nafter = '0s'\ncommand = 'true'")
	docsStandIn(s, "bin/web", "echo out; echo err >&2; exec sleep 1000")
	var shown daemontest.Event
	if err := json.Unmarshal([]byte(blocks[0]), &shown); err != nil {
		t.Fatal(err)
	}
	if got := s.Serve().Await(shown.Text("event")); !slices.Equal(slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(shown))) {
		t.Errorf("the line has other fields: %v", got)
	}
	testkit.Eventually(t, "the files", func() bool {
		return s.Read("log/web-0.log")+s.Read("log/web-1.log")+s.Read("log/web.err") == "out\nout\nerr\nerr\n"
	})
}

func docsWeb(t *testing.T, blocks []string) {
	const address = "127.0.0.1:9320"
	nginx := testkit.Program(t, "nginx", "nginx-light")
	s := daemontest.NewSite(t, docsAdapt(t, blocks[0], address, "127.0.0.1:0")+"[job.backup]\ncommand = 'true'")
	s.Env = []string{"WEB_TOKEN=" + webToken}
	d := s.Serve()
	d.Run("run", "backup")
	direct := webVisit(d, 1)

	front := realFreeAddress()
	proxy := daemontest.NewSite(t, fmt.Sprintf(`process.nginx = { command = "%s -p . -e stderr -c nginx.conf", ready.tcp = %q }`, nginx, front))
	proxy.Write("nginx.conf", docsAdapt(t, realNginxConfig(front, ""), `return 200 "";`, docsAdapt(t, blocks[1], address, direct.host())))
	proxy.Serve().AwaitRunning("nginx", 1)

	expect := func(url string, status int, part string) {
		t.Helper()
		request := testkit.Must(http.NewRequest(http.MethodGet, url, nil))
		request.Header.Set("Authorization", "Bearer "+webToken)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		if body, _ := io.ReadAll(response.Body); response.StatusCode != status || !strings.Contains(string(body), part) {
			t.Errorf("%s: got %s, want %d and %q in:\n%s", url, response.Status, status, part, body)
		}
	}
	expect("http://"+front.String()+"/scheduld/", http.StatusOK, "backup")
	expect("http://"+front.String()+"/scheduld/metrics", http.StatusForbidden, "")
	for _, metric := range regexp.MustCompile(`scheduld_\w+`).FindAllString(blocks[2], -1) {
		expect(direct.url+"metrics", http.StatusOK, metric+`{name="backup"`)
	}
}
