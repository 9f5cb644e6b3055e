package control

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
)

// Why explains a job, a process or an instance, from snapshots alone.
const Why Endpoint[WhyRequest, WhyReply] = "/why"

// A WhyRequest names what to explain.
type WhyRequest struct {
	Name string `json:"name"`
}

// A WhyReply is an explanation in plain sentences.
type WhyReply struct {
	Name    string   `json:"name"`
	Reasons []Reason `json:"reasons"`
}

// A Reason is a sentence, and any lines of output that it introduces.
type Reason struct {
	Text   string   `json:"text"`
	Output []string `json:"output,omitempty"`
}

// An explainer gathers the sentences about one name.
type explainer struct {
	*Server
	current *Generation
	reasons []Reason
}

func (s *Server) why(ctx context.Context, r WhyRequest) (WhyReply, error) {
	if _, err := s.selectNames(r.Name); err != nil {
		return WhyReply{}, err
	}
	x := &explainer{Server: s, current: s.Current()}
	if s.Stopping.Err() != nil {
		x.sayf("The daemon is stopping, and starts nothing more")
	}
	name, _, _ := strings.Cut(r.Name, "/")
	if job, ok := s.Jobs.Snapshot(r.Name); ok && x.current.Job(r.Name) != nil {
		status, defined := []JobStatus{s.jobStatus(job, x.current)}, x.current.Job(r.Name)
		hosts := s.addCluster(ctx, status)
		x.job(status[0], defined)
		x.cluster(hosts, defined.Shared)
	} else if p, ok := s.Processes.Snapshot(name); ok {
		x.process(p, r.Name)
	}
	if len(x.reasons) == 0 {
		return WhyReply{}, errNoInstance(r.Name)
	}
	for _, trouble := range s.troubles() {
		x.sayf("%s", trouble)
	}
	return WhyReply{r.Name, x.reasons}, nil
}

func (x *explainer) sayf(format string, args ...any) {
	x.reasons = append(x.reasons, Reason{Text: strings.TrimSuffix(fmt.Sprintf(format, args...), ".") + "."})
}

func (x *explainer) quote(introduction, output string) {
	const shown = 10
	if lines := strings.Split(strings.TrimSuffix(output, "\n"), "\n"); output != "" {
		x.reasons = append(x.reasons, Reason{Text: introduction, Output: lines[max(0, len(lines)-shown):]})
	}
}

// pools names those that are full, and who holds them.
func (x *explainer) pools(names []string) {
	const shown = 3
	for _, p := range x.poolStatuses() {
		if !p.Full() || !slices.Contains(names, p.Name) {
			continue
		}
		x.sayf("The pool %s is full: %d of %d connections are in use, and %s", p.Name, p.InUse, p.Size, english.Plural(p.Waiting, "borrower waits", "borrowers wait"))
		for _, holder := range p.Holders[:min(len(p.Holders), shown)] {
			x.sayf("One has been held by %s for %s", holder.Who, since(holder.Since))
		}
	}
}
