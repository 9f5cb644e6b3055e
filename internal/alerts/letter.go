package alerts

import (
	"bytes"
	"encoding/json"
	"fmt"
	"time"

	"github.com/scheduld/scheduld/internal/duration"
	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/internal/logs"
	"github.com/scheduld/scheduld/internal/printable"
)

// maxField keeps an alert within what the kernel lets one variable hold.
const maxField = 2000

// A letter is one alert on its way to a job.
type letter struct {
	to, about string
	stage     Stage
	trouble   trouble
	// onRun is called once the job has run to its end, and onDrop if this host will not
	// run it though it is not stopping. Each may be nil.
	onRun, onDrop func()
}

func (l letter) drop() {
	if l.onDrop != nil {
		l.onDrop()
	}
}

var eventFormat = logs.JSON()

func (a *Alerts) report(e event.Event) report {
	r := report{Host: a.opts.Host, Event: eventFormat.Append(nil, e), Words: printable.String(fmt.Sprintf("%.*s", maxField, e.String()))}
	if e.Run != "" || e.Process != "" {
		r.Output = a.opts.LastWords(e.Source)
	}
	return r
}

// text is one line for people.
func (l letter) text() string {
	t, name, host := l.trouble, subject(l.about), l.trouble.Report.Host
	end := struct{ Time time.Time }{time.Now()}
	if l.stage == Recovered { // an all-clear may have been held back
		_ = json.Unmarshal(t.Report.Event, &end) // the log has written it
	}
	lasted := duration.Rough(end.Time.Sub(t.Since))
	switch l.stage {
	case Failing:
		return fmt.Sprintf("%s on %s is failing: %s", name, host, t.Report.Words)
	case Reminder:
		return fmt.Sprintf("%s on %s is still failing after %s: %s", name, host, lasted, t.Report.Words)
	case Recovered:
		return fmt.Sprintf("%s on %s has recovered after %s", name, host, lasted)
	default:
		return fmt.Sprintf("%s on %s succeeded: %s", name, host, t.Report.Words)
	}
}

// body is the event, with what an alert adds.
func (l letter) body() json.RawMessage {
	fields := map[string]any{}
	decoder := json.NewDecoder(bytes.NewReader(l.trouble.Report.Event))
	decoder.UseNumber()
	_ = decoder.Decode(&fields) // the log has written it
	for name, value := range fields {
		switch v := value.(type) {
		case string:
			fields[name] = fmt.Sprintf("%.*s", maxField, v)
		case []any:
			fields[name] = v[:min(len(v), 20)]
		}
	}
	fields["alert"], fields["host"], fields["text"] = l.stage, l.trouble.Report.Host, l.text()
	if l.stage != Succeeded {
		fields["since"], fields["count"] = l.trouble.Since.Format(logs.TimeLayout), l.trouble.Count
	}
	if output := l.trouble.Report.Output; output != "" {
		fields["output"] = output
	}
	body, _ := json.Marshal(fields) // it came from JSON
	return body
}
