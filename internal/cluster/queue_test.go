package cluster

import (
	"fmt"
	"testing"
	"time"

	"github.com/scheduld/scheduld/internal/dbtest"
	"github.com/scheduld/scheduld/internal/store"
	"github.com/scheduld/scheduld/internal/testkit"
	"github.com/scheduld/scheduld/jobs"
)

// queue offers a slot of a job whose runs queue, and ends its run as soon as that starts.
func (h *host) queue() <-chan error {
	result := make(chan error, 1)
	go func() {
		end, err := h.slot("job", time.Now(), jobs.OverlapQueue)
		if err == nil {
			end()
		}
		result <- err
	}()
	return result
}

const countQueued = "SELECT count(*) FROM scheduld_runs WHERE status = 'queued'"

func TestANewSlotDoesNotPassTheOneThatWaits(t *testing.T) {
	dbtest.Each(t, dbtest.SQLServers, func(t *testing.T, db *dbtest.DB) {
		proxy := dbtest.NewProxy(t, db.Server)
		a, slow := newHost(t, db.URL, "a").joined(), newHost(t, proxy.URL(db.Name), "slow").joined()
		end := testkit.Must(a.slot("job", time.Now(), jobs.OverlapQueue))
		second := slow.queue()
		awaitText(t, db, countQueued, "1")
		proxy.CutAt("turn IS NOT NULL", func() dbtest.Cut { return dbtest.Before })
		testkit.Eventually(t, "it to lose sight of the queue", func() bool { return proxy.Cuts() > 0 })
		end()
		awaitText(t, db, "SELECT count(*) FROM scheduld_runs WHERE status = 'ok'", "1")

		third := a.queue()
		awaitText(t, db, "SELECT turn FROM scheduld_runs WHERE turn IS NOT NULL ORDER BY slot", "1,2")
		proxy.CutAt("turn IS NOT NULL", func() dbtest.Cut { return dbtest.Pass })
		if second, third := testkit.Receive(t, second), testkit.Receive(t, third); second != nil || third != nil {
			t.Errorf("got %v and %v", second, third)
		}
	})
}

func TestAPauseDropsTheSlotThatWaits(t *testing.T) {
	dbtest.Each(t, dbtest.SQLServers, func(t *testing.T, db *dbtest.DB) {
		h := newHost(t, db.URL, "a").joined()
		defer testkit.Must(h.slot("job", time.Now(), jobs.OverlapQueue))()
		second := h.queue()
		awaitText(t, db, countQueued, "1")
		h.opts.State.Set(store.SharedPause, "job", store.Mark{At: time.Now(), Note: "by us"})
		if err := testkit.Receive(t, second); fmt.Sprint(err) != "paused by us" {
			t.Errorf("got %v", err)
		}
		awaitText(t, db, countQueued, "0")
	})
}
