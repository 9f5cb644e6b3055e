package web

import (
	"bytes"
	"embed"
	"errors"
	"html/template"
	"net/http"
	"sync"

	"github.com/scheduld/scheduld/internal/control"
	"github.com/scheduld/scheduld/internal/printable"
)

//go:embed templates
var templates embed.FS

var (
	overviewTemplate = parse("overview.html")
	detailTemplate   = parse("detail.html")
	loginTemplate    = parse("login.html")
	noticeTemplate   = parse("notice.html")
)

// A lazyTemplate costs nothing in a command, or in a daemon with no page.
type lazyTemplate func() *template.Template

func parse(view string) lazyTemplate {
	return sync.OnceValue(func() *template.Template {
		return template.Must(template.New("frame.html").Funcs(words).ParseFS(templates, "templates/frame.html", "templates/parts.html", "templates/"+view))
	})
}

// A frame is what surrounds every view.
type frame struct {
	Title string
	Query query
	// Daemon is set in the views that keep themselves up to date.
	Daemon *control.DaemonStatus
}

// execute makes the whole result printable, so that no template can forget to.
func execute(t *template.Template, view any) ([]byte, error) {
	var raw bytes.Buffer
	if err := t.Execute(&raw, view); err != nil {
		return nil, err
	}
	return printable.Lines(raw.Bytes()), nil
}

func render(w http.ResponseWriter, code int, t lazyTemplate, view any) {
	html, err := execute(t(), view)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(code)
	_, _ = w.Write(html) // the visitor may have left
}

// A noticeView is one sentence: the result of an action, or an error.
type noticeView struct {
	frame
	// Tone is a class of the stylesheet, here and in the rows.
	Tone control.Tone
	Text string
	// About names the job or process to go back to.
	About string
}

// renderError answers with code, unless the error is that of a wrong name or value.
func renderError(w http.ResponseWriter, err error, code int, about string) {
	if _, ok := errors.AsType[control.UsageError](err); ok {
		code, about = http.StatusNotFound, ""
	}
	render(w, code, noticeTemplate, noticeView{frame{Title: "Error"}, control.Bad, err.Error(), about})
}

func refuse(w http.ResponseWriter, code int, why string) {
	render(w, code, noticeTemplate, noticeView{frame{Title: "Error"}, control.Bad, why, ""})
}
