package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/scheduld/scheduld/internal/daemontest"
)

func TestHTTPRetriesRepeatOnlyWhatIsSafe(t *testing.T) {
	t.Parallel()
	var (
		mu       sync.Mutex
		arrivals = map[string][]time.Time{}
	)
	getArrivals := func(job string) []time.Time {
		mu.Lock()
		defer mu.Unlock()
		return arrivals["/"+job]
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		arrivals[r.URL.Path] = append(arrivals[r.URL.Path], time.Now())
		mu.Unlock()
		_, _ = io.Copy(io.Discard, r.Body)
		switch r.URL.Path {
		case "/slow":
			<-r.Context().Done()
		case "/limited":
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		default:
			panic(http.ErrAbortHandler)
		}
	}))
	defer server.Close()
	config := ""
	for job, keys := range map[string]string{
		"lost": `retries = 2, on_failure = "alert"`, "slow": `retries = 2, timeout = "500ms"`,
		"idempotent": "retries = 2, idempotent = true", "alert": "retries = 2", "limited": "retries = 1",
	} {
		config += fmt.Sprintf("job.%[1]s = { http = { method = 'POST', url = '%[2]s/%[1]s' }, retry_delay = '1ms', %[3]s }\n", job, server.URL, keys)
	}
	d := daemontest.Serve(t, config)
	for _, job := range []string{"lost", "slow", "idempotent", "limited"} {
		d.Expect(1, "run", job)
	}
	d.Await("job.finished", "job=alert")
	for job, expected := range map[string]int{"lost": 1, "slow": 1, "idempotent": 3, "alert": 3, "limited": 2} {
		if got := len(getArrivals(job)); got != expected {
			t.Fatalf("%s was sent %d times, expected %d", job, got, expected)
		}
	}
	if times := getArrivals("limited"); times[1].Sub(times[0]) < time.Second {
		t.Errorf("the retry came after %s", times[1].Sub(times[0]))
	}
}
