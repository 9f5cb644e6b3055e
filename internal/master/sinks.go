package master

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"go.uber.org/zap/zapcore"

	"github.com/scheduld/scheduld/internal/alerts"
	"github.com/scheduld/scheduld/internal/config"
	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/internal/history"
	"github.com/scheduld/scheduld/internal/logfiles"
	"github.com/scheduld/scheduld/internal/logs"
	"github.com/scheduld/scheduld/internal/metrics"
	"github.com/scheduld/scheduld/internal/recent"
	"github.com/scheduld/scheduld/internal/web"
)

// sinks are what hangs on the bus.
type sinks struct {
	log      *logs.Log
	logFiles *logfiles.Router
	recent   recent.Recent
	alerts   *alerts.Alerts
	history  *history.History
	web      *web.Server
}

func (m *Master) openLog() {
	m.log = logs.New(m.logFile(), m.logSettings(m.opts.Config))
	m.onClose(m.log.Close)
	m.logFiles = &logfiles.Router{OutputSink: m.log}
	m.onClose(m.logFiles.Close)
	m.bus.Subscribe(m.logFiles)
	m.bus.Subscribe(&m.recent)
}

// openWatchers adds the sinks that read the jobs and the processes.
func (m *Master) openWatchers() error {
	host, _ := os.Hostname()
	m.alerts = alerts.New(alerts.Options{
		Bus: &m.bus, State: m.state, Jobs: m.jobs, Host: cmp.Or(m.opts.Config.Cluster.Node, host), Cluster: m.cluster,
		Process: m.processes.Snapshot, LastWords: m.recent.LastWords,
	})
	m.alerts.Configure(m.opts.Config)
	m.bus.Subscribe(m.alerts)

	m.history = history.Open(m.opts.StateDir, &m.bus, m.historySettings(m.opts.Config))
	m.onClose(m.history.Close)
	m.bus.Subscribe(m.history)

	measures := metrics.New(metrics.Sources{Jobs: m.jobs, Processes: m.processes, Hub: m.hub, Pools: &m.pools, History: m.history, LogDropped: m.log.Dropped})
	m.bus.Subscribe(measures)
	m.web = web.New(web.Options{StateDir: m.opts.StateDir, Bus: &m.bus, Metrics: measures.Handler(), Healthy: m.healthy})
	m.onClose(m.web.Close)
	return m.web.Apply(m.opts.Config.Web)
}

func (m *Master) configureSinks(c *config.Config) {
	m.log.Configure(m.logSettings(c))
	m.logFiles.Configure(c.LogFiles())
	m.recent.Configure(len(c.Jobs)+len(c.Processes), c.Defines)
	m.history.Configure(m.historySettings(c))
	m.alerts.Configure(c)
	if m.cluster != nil {
		m.cluster.Configure(c)
	}
}

func (m *Master) healthy(ctx context.Context) error {
	if m.stopping.Err() != nil {
		return errors.New("stopping")
	}
	if err := m.scheduler.Ping(ctx); err != nil {
		return fmt.Errorf("timers do not fire: %w", err)
	}
	return nil
}

func (m *Master) historySettings(c *config.Config) history.Settings {
	return history.Settings{Off: !c.History, Keep: c.HistoryKeep, Defined: c.MayDefine}
}

func (m *Master) logFile() *os.File {
	if m.opts.Foreground != "" {
		return os.Stderr
	}
	return os.Stdout
}

func (m *Master) logSettings(c *config.Config) logs.Settings {
	if m.opts.Foreground != "" {
		// The command shows the job's own lines.
		return logs.Settings{Format: logs.FormatFor(os.Stderr, "text"), Level: zapcore.WarnLevel, Only: func(s event.Source) bool { return s.Job == "" }}
	}
	return logs.Settings{Format: logs.FormatFor(os.Stdout, c.LogFormat), Level: c.LogLevel}
}
