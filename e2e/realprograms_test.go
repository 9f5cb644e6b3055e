package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"

	"github.com/scheduld/scheduld/internal/daemontest"
	"github.com/scheduld/scheduld/internal/testkit"
)

func realFreeAddress() *net.TCPAddr {
	listener := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr)
}

func realNginxConfig(address net.Addr, page string) string {
	return fmt.Sprintf(`daemon off; pid nginx.pid; error_log stderr notice; worker_processes 2;
events {}
http {
	access_log off;
	client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
	server { listen %s; return 200 %q; }
}`, address, page)
}

func realAwaitPage(t *testing.T, address net.Addr, want string) {
	t.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: testkit.Patience}
	testkit.Eventually(t, "the page "+want, func() bool {
		response, err := client.Get("http://" + address.String())
		if err != nil {
			return false
		}
		defer response.Body.Close()
		page, _ := io.ReadAll(response.Body)
		return string(page) == want
	})
}

func TestNginxAndRedisAreKilledEditedReloadedAndStopped(t *testing.T) {
	t.Parallel()
	nginx, redis := testkit.Program(t, "nginx", "nginx-light"), testkit.Program(t, "redis-server", "redis-server")
	testkit.Program(t, "redis-cli", "redis-tools")
	address := realFreeAddress()
	config := func(maxMemory string) string {
		return fmt.Sprintf(`
[process.redis]
command = [%q, "--port", "0", "--unixsocket", "redis.sock", "--save", "3600 1", "--maxmemory", %q]
ready   = { command = "redis-cli -s redis.sock ping" }

[process.nginx]
command       = '%s -e stderr -p "$PWD" -c nginx.conf'
needs         = ["redis"]
ready         = { http = "http://%s/" }
stop_signal   = "QUIT"
stop_target   = "main"
reload_signal = "HUP"

[job.count]
cron    = "* * * * * *"
command = "redis-cli -s redis.sock incr runs"

[job.kept]
command = "redis-cli -s redis.sock get kept"

[job.keep]
command = "redis-cli -s redis.sock set kept yes"
`, redis, maxMemory, nginx, address)
	}
	site := daemontest.NewSite(t, config("10mb"))
	site.Write("nginx.conf", realNginxConfig(address, "one"))
	d := site.Serve()
	master := d.AwaitRunning("nginx", 1)[0]
	realAwaitPage(t, address, "one")

	// The old workers hold the port, so the new master could not start beside them.
	procKill(t, master)
	procKill(t, d.AwaitRunning("redis", 1)[0])
	d.AwaitN(2, "process.ready", "process=redis")
	master = d.AwaitN(2, "process.ready", "process=nginx")[1].Int("pid")
	d.ExpectNone("output", "line~Address already in use")
	d.AwaitN(len(d.Events("job.finished", "job=count", "status=ok"))+1, "job.finished", "job=count", "status=ok")

	d.Run("run", "keep")
	site.Write("nginx.conf", realNginxConfig(address, "two"))
	d.Reload(config("20mb"))
	realAwaitPage(t, address, "two")
	procExpectUntouched(d, "nginx", master)
	if kept := d.Run("run", "kept"); kept != "yes\n" {
		t.Errorf("redis did not save its data when it was replaced: %q", kept)
	}

	pids := append(d.AwaitRunning("redis", 1), master)
	for _, worker := range childrenOf(master) {
		pids = append(pids, worker.PID)
	}
	d.Stop()
	d.AwaitOrder("process.exited, process=nginx, reason=shutting down, exit_code=0", "process.exited, process=redis, reason=shutting down, exit_code=0")
	procExpectGone(t, pids...)
}
