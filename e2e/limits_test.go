package e2e

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/scheduld/scheduld/internal/control"
	"github.com/scheduld/scheduld/internal/daemontest"
	"github.com/scheduld/scheduld/internal/testkit"
)

func TestCommandsRefuseWhatIsPastALimit(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, "job.a.command = 'true'\n"+puppetTable("w"))
	long := strings.Repeat("x", 257)
	for _, args := range [][]string{
		{"status", long}, {"why", long}, {"logs", long}, {"history", long}, {"history", "a", long}, {"run", long}, {"cancel", "a", long},
		{"pause", long}, {"throttle", long}, {"stop", long}, {"scale", long, "1"}, {"signal", "w", long}, {"task", "w", "1", "--timeout", long},
	} {
		d.ExpectError(2, "up to 256 characters", args...)
	}
	for _, rate := range []string{"NaN", "Inf", "-1", "1e-300", "1e13"} {
		d.ExpectError(2, "max_rate must be from 0.001 to 1e+12", "throttle", "a", "max_rate="+rate)
	}
	d.ExpectError(2, "cannot be negative", "logs", "-n", "-1")
	d.ExpectError(2, "from 1 to 100000", "history", "-n", "100001")
	d.ExpectError(2, "from 1 to 100000", "history", "-n", "-1")
	d.ExpectError(2, "from 0 to 10000", "scale", "w", "10001")
	d.ExpectError(2, "up to 25000 names", append([]string{"status"}, slices.Repeat([]string{"a"}, 25_001)...)...)

	d.Run("logs", "-n", "9999999999")
	d.Run("history", "a", "-n", "100000")
	d.Run(append([]string{"status"}, slices.Repeat([]string{"a"}, 25_000)...)...)
	reason := strings.Repeat("é", 500)
	if d.Run("pause", "a", "-m", reason+"and more"); !strings.HasSuffix(d.Status("a").Jobs[0].Paused, reason) {
		t.Error("the reason was not cut to 500 characters")
	}
}

func TestTheControlAPIRefusesWhatIsPastALimit(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, "job.a.command = 'true'\n"+puppetTable("w"))
	client := http.Client{Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("unix", filepath.Join(d.StateDir(), control.SocketName))
	}}}
	defer client.CloseIdleConnections()
	for _, c := range []struct{ path, body, want string }{
		{"/send", `{"to":"w/0","data":` + strings.Repeat("[", 15<<20), "max depth"},
		{"/status", `{"unknown":` + strings.Repeat("[", 3<<20), "max depth"},
		{"/send", strings.Repeat(" ", 16<<20+1), "over 16 MiB"},
		{"/status", strings.Repeat(" ", 4<<20+1), "over 4 MiB"},
		{"/status", `{"names":"a"}`, "not the JSON that /status takes"},
		{"/why", `{"name":"` + strings.Repeat("x", 1<<20) + `"}`, "up to 256 characters"},
		{"/scale", `{"name":"w","count":` + strings.Repeat("9", 1<<20) + `}`, "not the JSON"},
		{"/history", `{"jobs":["a","a"],"limit":50001}`, "100000 in all"},
		{"/upcoming", `{"jobs":-1}`, "from 0 to 1000"},
		{"/upcoming", `{"slots":1001}`, "from 0 to 1000"},
		{"/stop-run", `{"job":"a","firmness":3}`, "from 0 to 2"},
	} {
		response, err := client.Post("http://scheduld"+c.path, "application/json", strings.NewReader(c.body))
		if err != nil {
			t.Fatalf("%s %.40s: %v", c.path, c.body, err)
		}
		answer := string(testkit.Must(io.ReadAll(response.Body)))
		if _ = response.Body.Close(); response.StatusCode != http.StatusBadRequest || !strings.Contains(answer, c.want) || len(answer) > 300 {
			t.Errorf("%s %.40s: got %s and %.400s, want %q", c.path, c.body, response.Status, answer, c.want)
		}
	}
	d.Run("status")
}

func TestWebRefusesWhatIsPastALimit(t *testing.T) {
	t.Parallel()
	d, v := webServe(t, `job.a.command = "true"`)
	v.get(http.StatusRequestURITooLong, "?q="+strings.Repeat("x", 8<<10), "over 8 KiB")
	v.get(http.StatusNotFound, "?name="+strings.Repeat("x", 257), "up to 256 characters")
	v.post(http.StatusRequestEntityTooLarge, "pause", "name=a&reason="+strings.Repeat("x", 16<<10), "over 16 KiB")
	v.post(http.StatusBadRequest, "pause", "name="+strings.Repeat("x", 257), "up to 256 characters")
	d.ExpectNone("job.paused")
	v.post(http.StatusOK, "pause", "name=a&reason="+url.QueryEscape(strings.Repeat("😀", 500)))
}
