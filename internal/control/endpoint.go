package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	fastjson "github.com/segmentio/encoding/json"
)

// An Endpoint takes a POST of In as JSON, and answers with Out, or with an error as text.
type Endpoint[In, Out any] string

// None is the request or the answer of an endpoint that has none.
type None struct{}

// ErrStopping is the error of a request that comes during a shutdown.
var ErrStopping = errors.New("the daemon is stopping")

// A UsageError is the caller's fault: a wrong name, a wrong value or a bad configuration.
type UsageError struct{ Err error }

func (e UsageError) Error() string { return e.Err.Error() }
func (e UsageError) Unwrap() error { return e.Err }

func usagef(format string, args ...any) error { return UsageError{fmt.Errorf(format, args...)} }

func (e Endpoint[In, Out]) handle(mux *http.ServeMux, serve func(context.Context, In) (Out, error)) {
	e.handleStream(mux, func(ctx context.Context, in In, w io.Writer) error {
		out, err := serve(ctx, in)
		if err != nil {
			return err
		}
		encoded, err := fastjson.Append(nil, out, fastjson.SortMapKeys)
		if err == nil {
			_, _ = w.Write(append(encoded, '\n')) // the caller may have left
		}
		return err
	})
}

// handleStream takes a function that may fail only before its first write.
func (e Endpoint[In, Out]) handleStream(mux *http.ServeMux, serve func(context.Context, In, io.Writer) error) {
	mux.HandleFunc("POST "+string(e), func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		in, err := readRequest[In](w, r)
		if err == nil {
			err = serve(r.Context(), in, flushingWriter{w})
		}
		if _, isUsage := errors.AsType[UsageError](err); isUsage {
			http.Error(w, err.Error(), http.StatusBadRequest)
		} else if err != nil {
			http.Error(w, err.Error(), http.StatusConflict)
		}
	})
}

func readRequest[In any](w http.ResponseWriter, r *http.Request) (in In, err error) {
	limit := bodyLimit(in)
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, int64(limit)))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return in, errBodyTooLarge(limit)
	}
	if err == nil && len(body) > 0 {
		err = json.Unmarshal(body, &in) // the faster decoder follows any nesting, until the stack overflows
	}
	if err != nil {
		return in, usagef("the request is not the JSON that %s takes: %.200s", r.URL.Path, err)
	}
	return in, CheckLimits(in)
}

type flushingWriter struct{ w http.ResponseWriter }

func (f flushingWriter) Write(p []byte) (int, error) {
	n, err := f.w.Write(p)
	return n, errors.Join(err, http.NewResponseController(f.w).Flush())
}
