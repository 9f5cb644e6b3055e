package e2e

import (
	"cmp"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/scheduld/scheduld/internal/daemontest"
	"github.com/scheduld/scheduld/internal/testkit"
)

// scrape returns each series by its name and its labels' values, and checks that the manual lists it.
func scrape(d *daemontest.Daemon) map[string]float64 {
	t := d.T
	t.Helper()
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(webVisit(d, 1).get(http.StatusOK, "metrics").body))
	if err != nil {
		t.Fatal(err)
	}
	manual := string(testkit.Must(os.ReadFile("../docs/web.md")))
	got := map[string]float64{}
	for name, family := range families {
		if strings.HasPrefix(name, "scheduld_") && !strings.Contains(manual, "`"+name+"`") {
			t.Errorf("docs/web.md does not list %s", name)
		}
		for _, m := range family.GetMetric() {
			series := name
			for _, label := range m.GetLabel() {
				series += " " + label.GetValue()
			}
			got[series] = cmp.Or(m.GetCounter().GetValue(), m.GetGauge().GetValue(), float64(m.GetHistogram().GetSampleCount()))
		}
	}
	return got
}

func TestWebMetricsParse(t *testing.T) {
	t.Parallel()
	d, _ := webServe(t, `
job.good = { command = "true", after = "1ms" }
job.bad.command = "false"
process.p = { command = "sleep 1000", start_time = "1ms", count = 2 }`)
	d.Await("job.finished", "job=good")
	d.Expect(1, "run", "bad")
	d.AwaitRunning("p", 2)
	d.Run("restart", "p/0")
	d.Run("pause", "bad")
	d.Run("reload")

	got := scrape(d)
	for series, want := range map[string]float64{
		"scheduld_job_runs_total good ok": 1, "scheduld_job_runs_total good failed": 0, "scheduld_job_runs_total bad failed": 1,
		"scheduld_job_paused bad": 1, "scheduld_job_lateness_seconds": 1, "scheduld_reloads_total applied": 1,
		"scheduld_process_instances p running": 2, "scheduld_process_restarts_total p": 1,
	} {
		if value, ok := got[series]; !ok || value != want {
			t.Errorf("%s is %v (present: %t), want %v", series, value, ok, want)
		}
	}
	if got["scheduld_job_last_success_timestamp_seconds good"] < float64(d.Await("job.started", "job=good").Time("slot").Unix()) {
		t.Errorf("the last success of good is missing or too early: %v", got)
	}
}

func TestTheCountOfRestartsOutlastsAScaleDown(t *testing.T) {
	t.Parallel()
	d, _ := webServe(t, `process.p = { command = "sleep 1000", start_time = "1ms", count = 2 }`)
	const series = "scheduld_process_restarts_total p"
	pids := d.AwaitRunning("p", 2)
	if value, ok := scrape(d)[series]; !ok || value != 0 {
		t.Errorf("at first it is %v (present: %t)", value, ok)
	}
	if err := syscall.Kill(pids[1], syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	d.AwaitN(2, "process.ready", "instance=1")
	d.Run("restart", "p/1")
	d.Run("scale", "p", "1")
	if value := scrape(d)[series]; value != 2 {
		t.Errorf("it is %v after two restarts", value)
	}
}
