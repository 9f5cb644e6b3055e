package web

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/scheduld/scheduld/internal/control"
	"github.com/scheduld/scheduld/jobs"
)

// An order is what a button's form holds.
type order struct{ name, reason string }

func (o order) targets() control.Targets { return control.Targets{Names: []string{o.name}} }

func (o order) pause() control.PauseRequest {
	return control.PauseRequest{Targets: o.targets(), By: "the web page", Reason: o.reason}
}

// An action returns the sentence that tells of its success.
type action func(context.Context, *control.Client, order) (string, error)

// actions are all that the page can change, by path.
var actions = map[string]action{
	"run":     runJob,
	"pause":   switchJob(control.Pause, "Paused"),
	"resume":  switchJob(control.Resume, "Resumed"),
	"cancel":  cancelRuns,
	"start":   onProcess(control.Start, "Started"),
	"restart": onProcess(control.Restart, "Restarted"),
}

func runJob(ctx context.Context, c *control.Client, o order) (string, error) {
	accepted, err := control.Run.Call(ctx, c, control.RunRequest{Job: o.name, Detach: true})
	if accepted.Text != "" {
		return fmt.Sprintf("Accepted run %s of %s: %s.", accepted.Run, o.name, accepted.Text), err
	}
	return fmt.Sprintf("Started run %s of %s.", accepted.Run, o.name), err
}

func cancelRuns(ctx context.Context, c *control.Client, o order) (string, error) {
	runs, err := control.StopRun.Call(ctx, c, control.StopRunRequest{Job: o.name, Firmness: jobs.Cancel})
	if err == nil && len(runs) == 0 {
		err = fmt.Errorf("%s is not running", o.name)
	}
	return fmt.Sprintf("Cancelled %s of %s.", plural(len(runs), "run", ""), o.name), err
}

func switchJob(endpoint control.Endpoint[control.PauseRequest, control.None], done string) action {
	return func(ctx context.Context, c *control.Client, o order) (string, error) {
		_, err := endpoint.Call(ctx, c, o.pause())
		return done + " " + o.name + ".", err
	}
}

func onProcess(endpoint control.Endpoint[control.Targets, control.None], done string) action {
	return func(ctx context.Context, c *control.Client, o order) (string, error) {
		_, err := endpoint.Call(ctx, c, o.targets())
		return done + " " + o.name + ".", err
	}
}

// perform answers with a page of its own. The script shows that page's notice in place.
func (s *Server) perform(act action) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		// A roll may take longer than a connection is given. It goes on without us.
		ctx, cancel := context.WithTimeout(r.Context(), stallLimit*2/3)
		defer cancel()
		o := order{name: r.PostFormValue("name"), reason: strings.TrimSpace(r.PostFormValue("reason"))}
		if err := control.CheckLimits(o.pause()); err != nil { // that request has all of an order
			refuse(w, http.StatusBadRequest, err.Error())
			return
		}
		switch text, err := act(ctx, s.client, o); {
		case errors.Is(err, context.DeadlineExceeded):
			render(w, http.StatusAccepted, noticeTemplate, noticeView{frame{Title: "Under way"}, control.Unusual, "That is still under way for " + o.name + ".", o.name})
		case err != nil:
			renderError(w, err, http.StatusConflict, o.name)
		default:
			render(w, http.StatusOK, noticeTemplate, noticeView{frame{Title: "Done"}, control.Good, text, o.name})
		}
	}
}
