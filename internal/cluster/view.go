package cluster

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/scheduld/scheduld/internal/duration"
)

// maxSkew is how far a host's clock may be from the database's before that is reported.
const maxSkew = time.Second

// A View is what this host saw of the others at one beat.
type View struct {
	// Began is when this host began to read it.
	Began time.Time
	// First says that this host has read none before.
	First bool
	Nodes []Node
	// Notes holds the marks of each kind, by job.
	Notes map[Kind]map[string]string
}

// View returns the latest. It waits for no database.
func (c *Cluster) View() *View { return c.view.Load() }

// A Node is what a host says of itself at each renewal.
type Node struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	// Config is a digest of its shared jobs. A run in the foreground has none.
	Config string `json:"config"`
	// SkewMS is how far its clock is ahead of the database's.
	SkewMS int64 `json:"skew_ms"`
	// Self marks the host that answers.
	Self bool `json:"self,omitempty"`
	// Differs says how it is out of step.
	Differs []string `json:"differs,omitempty"`

	lease string
}

func (c *Cluster) report() Node {
	node := Node{Name: c.opts.Node, Version: c.opts.Version, Config: c.config.Load().SharedDigest}
	if clock := c.clock.Load(); clock != nil {
		node.SkewMS = c.opts.Now().Sub(clock.now()).Milliseconds()
	}
	return node
}

func (c *Cluster) readView(d *db, l *lease) *View {
	view := &View{Began: time.Now(), First: c.View().Began.IsZero(), Notes: map[Kind]map[string]string{Pause: {}, Throttle: {}, Trouble: {}}}
	for _, r := range d.query(`SELECT kind, name, note FROM scheduld_marks WHERE cluster = ? AND kind IN ('pause', 'throttle', 'trouble')`, c.opts.Name) {
		notes, job := view.Notes[Kind(r.text())], r.text()
		notes[job] = r.text()
	}
	// Leases are read last, so that one which a note names, and which is missing, has ended.
	for _, r := range d.query(`SELECT report, token FROM scheduld_nodes WHERE cluster = ? AND expires > {now}`, c.opts.Name) {
		var node Node
		r.json(&node)
		node.lease = r.text()
		node.Self = node.lease == l.token
		view.Nodes = append(view.Nodes, node)
	}
	compare(view.Nodes)
	return view
}

// compare sorts the nodes, and notes which are out of step. Where no configuration has the most hosts, all are.
func compare(nodes []Node) {
	slices.SortFunc(nodes, func(a, b Node) int { return strings.Compare(a.Name, b.Name) })
	hostsWith := map[string]int{}
	for _, node := range nodes {
		if node.Config != "" {
			hostsWith[node.Config]++
		}
	}
	for i := range nodes {
		node := &nodes[i]
		for config, hosts := range hostsWith {
			if node.Config != "" && config != node.Config && hosts >= hostsWith[node.Config] {
				node.Differs = []string{"its configuration of shared jobs differs from the others'"}
			}
		}
		if skew := time.Duration(node.SkewMS) * time.Millisecond; skew.Abs() > maxSkew {
			side := "ahead of"
			if skew < 0 {
				side = "behind"
			}
			node.Differs = append(node.Differs, fmt.Sprintf("its clock is %s %s the database's", duration.Rough(skew.Abs()), side))
		}
	}
}

// HasLease reports whether a host held the lease of [Cluster.Lease] with that token.
func (v *View) HasLease(token string) bool {
	return slices.ContainsFunc(v.Nodes, func(node Node) bool { return node.lease == token })
}

// daemons counts the hosts that would work on a batch.
func (v *View) daemons() (n int) {
	for _, node := range v.Nodes {
		if node.Config != "" || node.Self {
			n++
		}
	}
	return max(n, 1)
}
