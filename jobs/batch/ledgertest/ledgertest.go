// Package ledgertest holds the tests that every [batch.Ledger] must pass.
package ledgertest

import (
	"reflect"
	"strconv"
	"sync"
	"testing"

	"github.com/scheduld/scheduld/internal/testkit"
	"github.com/scheduld/scheduld/jobs/batch"
	"github.com/scheduld/scheduld/jobs/pool"
)

// Exercise runs the suite. open returns an empty ledger.
func Exercise(t *testing.T, open func(*testing.T) batch.Ledger) {
	for name, test := range map[string]func(fixture){
		"keeps a pass exactly":            keepsAPass,
		"begins with stored progress":     beginsWithProgress,
		"plans a stretch once":            plansOnce,
		"gives a chunk to one claimer":    claimsOnce,
		"frees the claims of a lost run":  freesClaims,
		"keeps failures until they go":    keepsFailures,
		"prunes no pass that has any use": prunesNothingInUse,
	} {
		t.Run(name, func(t *testing.T) {
			f := fixture{T: t, ledger: open(t)}
			f.leave = sync.OnceFunc(testkit.Must(f.ledger.Join(t.Context(), "job")))
			defer f.leave()
			f.check(f.ledger.Begin(t.Context(), pass()))
			test(f)
		})
	}
}

type fixture struct {
	*testing.T
	ledger batch.Ledger
	leave  func()
}

func key(n int) batch.Key {
	if n == 0 {
		return nil
	}
	return batch.Key{{Type: pool.Integer, Bytes: []byte(strconv.Itoa(n))}, {Type: pool.Binary, Bytes: []byte{0xff, 0}}}
}

func pass() batch.Pass {
	return batch.Pass{ID: "p", Job: "job", Definition: map[string]string{"cell": "x"}, Checkpointed: true,
		Tables: []batch.TableState{{Name: "t", KeyColumns: []string{"a", "b"}, End: key(100)}}}
}

func (f fixture) check(err error) {
	if f.Helper(); err != nil {
		f.Fatal(err)
	}
}

func (f fixture) equal(got, want any) {
	if f.Helper(); !reflect.DeepEqual(got, want) {
		f.Errorf("got %+v, want %+v", got, want)
	}
}

func (f fixture) plan(after, through int) batch.TableState {
	return testkit.Must(f.ledger.Plan(f.Context(), batch.Chunk{Pass: "p", After: key(after), Through: key(through), Rows: int64(through - after)}))
}

func (f fixture) claim() *batch.Chunk { return testkit.Must(f.ledger.Claim(f.Context(), "p", 0)) }
func (f fixture) latest() *batch.Pass { return testkit.Must(f.ledger.Latest(f.Context(), "job")) }

func keepsAPass(f fixture) {
	f.equal(*f.latest(), pass())
	f.equal(testkit.Must(f.ledger.Latest(f.Context(), "JOB")), (*batch.Pass)(nil))
	f.check(f.ledger.End(f.Context(), "p"))
	f.equal(f.latest().Ended, true)
}

func beginsWithProgress(f fixture) {
	resumed := pass()
	resumed.ID = "q"
	table := &resumed.Tables[0]
	table.Cursor, table.Planned, table.Done, table.LastChunk = key(30), 30, 19, 7
	resumed.Pending = []batch.Chunk{
		{Pass: "q", Number: 1, After: key(10), Through: key(20), Rows: 10},
		{Pass: "q", Number: 7, Through: key(25), Single: true, Rows: 1, LastError: "invalid"},
	}
	f.check(f.ledger.Begin(f.Context(), resumed))
	state := f.latest().Tables[0]
	f.equal([]any{state.Cursor, state.Planned, state.Done, state.Open}, []any{key(30), int64(30), int64(19), int64(2)})

	empty := batch.Chunk{Pass: "q", After: key(30), Through: key(40), KeepEmpty: true}
	testkit.Must(f.ledger.Plan(f.Context(), empty))
	empty.Number, empty.KeepEmpty = 8, false
	f.equal(testkit.Must(f.ledger.ListChunks(f.Context(), "q")), append(resumed.Pending, empty))
}

func plansOnce(f fixture) {
	f.plan(0, 10)
	f.equal(f.plan(0, 20).Cursor, key(10))
	f.equal(f.claim().Range, batch.Range{Through: key(10)})
	f.equal(f.claim(), (*batch.Chunk)(nil))
}

func claimsOnce(f fixture) {
	const chunks = 40
	for i := range chunks {
		f.plan(i, i+1)
	}
	var claimers sync.WaitGroup
	var numbers sync.Map
	for range 4 {
		claimers.Go(func() {
			for c := f.claim(); c != nil; c = f.claim() {
				_, twice := numbers.Swap(c.Number, true)
				f.equal(twice, false)
				f.equal(f.ledger.Finish(f.Context(), *c, batch.Outcome{Rows: 1}), nil)
			}
		})
	}
	claimers.Wait()
	f.equal([]int64{f.latest().Tables[0].Done, f.latest().Tables[0].Open}, []int64{chunks, 0})
}

func freesClaims(f fixture) {
	f.plan(0, 10)
	first := f.claim()
	f.leave()
	defer testkit.Must(f.ledger.Join(f.Context(), "job"))()
	f.equal(f.claim(), first)
}

func keepsFailures(f fixture) {
	f.plan(0, 10)
	f.plan(10, 20)
	f.check(f.ledger.Finish(f.Context(), *f.claim(), batch.Outcome{Error: "all"}))
	f.check(f.ledger.Finish(f.Context(), *f.claim(), batch.Outcome{Rows: 9, FailedRows: []batch.FailedRow{{Key: key(15), Error: "one"}}}))
	var listed []string
	for _, failure := range testkit.Must(f.ledger.Failures(f.Context(), "job", 0)) {
		listed = append(listed, failure.Key()+": "+failure.Error)
	}
	f.equal(listed, []string{"(a, b) <= (10, x'ff00'): all", "(a, b) = (15, x'ff00'): one"})
	f.equal(f.claim(), (*batch.Chunk)(nil))
	f.check(f.ledger.Reopen(f.Context(), "p"))
	for range listed {
		c := f.claim()
		f.equal(c.FailedBefore, true)
		f.check(f.ledger.Finish(f.Context(), *c, batch.Outcome{Rows: c.Rows}))
	}
	f.equal(len(testkit.Must(f.ledger.Failures(f.Context(), "job", 0))), 0)
	f.equal(f.latest().Tables[0].Done, int64(20))
}

func prunesNothingInUse(f fixture) {
	refuse := func(pass string) error {
		f.Errorf("pruned %s", pass)
		return nil
	}
	f.check(f.ledger.Prune(f.Context(), "job", refuse))
	f.plan(0, 100)
	f.check(f.ledger.Finish(f.Context(), *f.claim(), batch.Outcome{Error: "to be retried"}))
	f.check(f.ledger.End(f.Context(), "p"))
	f.check(f.ledger.Prune(f.Context(), "job", refuse))
}
