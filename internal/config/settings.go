package config

import (
	"strings"
	"time"

	"go.uber.org/zap/zapcore"

	"github.com/scheduld/scheduld/scheduler"
)

func (l *loader) settings(root node, keys *settingKeys) {
	c := l.config
	c.Zone = l.zone(root.at("timezone"), keys.Timezone)
	c.LogFormat, c.OnFailure, l.root = keys.LogFormat, keys.OnFailure, root
	c.LogLevel, _ = zapcore.ParseLevel(keys.LogLevel) // its enum has been checked
	l.readEnvFiles(root.at("env_file"), keys.EnvFile, l.variables, func(name string) (string, bool) {
		l.secrets.envFileNames[name] = true
		return l.variables.lookup(name)
	})
	c.RemindAfter, c.History, c.HistoryKeep = time.Duration(keys.RemindAfter), keys.History, keys.HistoryKeep
	if n := root.at("cluster"); n.table() != nil {
		c.Cluster = l.cluster(n, keys.Cluster)
	}
	if n := root.at("web"); n.table() != nil {
		c.Web = l.web(n, keys.Web)
	}
}

func (l *loader) web(n node, keys *webKeys) *Web {
	web := &Web{Listen: l.expand(n.at("listen"), keys.Listen), Token: l.expandWebToken(n.at("token"), keys.Token)}
	checkHostPort(n.at("listen"), web.Listen, "127.0.0.1:9320")
	if n.has("token") && strings.TrimSpace(web.Token) == "" {
		n.at("token").failf("is empty: remove it to have one made, or write a long random one")
	}
	return web
}

// zone returns the zone that n names, or else the file's.
func (l *loader) zone(n node, name string) *time.Location {
	if !n.present() {
		return l.config.Zone
	}
	if l.zones[name] == nil {
		zone, err := scheduler.LoadZone(name)
		if err != nil {
			n.failf("%v", err)
			return l.config.Zone
		}
		l.zones[name] = zone
	}
	return l.zones[name]
}
