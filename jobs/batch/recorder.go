package batch

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/scheduld/scheduld/jobs/pool"
)

// ErrProgressLost means that the database no longer agrees with the recorded progress of a pass.
var ErrProgressLost = errors.New("cannot continue the last pass")

// passIDPrefix tells the checkpoints of format 2 from those of format 1.
const passIDPrefix = "2:"

// A recorder keeps one run's pass in the database that the run writes to.
type recorder struct {
	*run
	log    *checkpointLog
	record *passRecord
	// previous is the ledger's pass before this run, or nil.
	previous *Pass
	// importsPrevious means that previous is in format 1, and is to be continued.
	importsPrevious bool
}

// A recordLink is how a ledger's pass refers to its record.
type recordLink struct {
	Key      rowKey `json:"key"`
	Pass     string `json:"pass"`
	Sequence int64  `json:"sequence"`
}

// chooseCourse finds the batch's record, and decides what the run does. It changes nothing.
func (r *recorder) chooseCourse(ctx context.Context, occasion Occasion) error {
	definition := r.hashRecordedDefinition()
	workDigest, err := r.resolveWorkDigest(ctx)
	if err != nil {
		return err
	}
	var records []*passRecord
	tableExists, err := getDialect(r.Target).hasTable(ctx, r.Target, checkpointTable)
	if tableExists {
		records, err = r.log.readRecords(ctx, workDigest)
	}
	if err != nil {
		return describeTableError(err)
	}
	link, linked := getAnnotation[recordLink](r.previous, annotationRecord)
	var linkedRecord *passRecord
	if i := slices.IndexFunc(records, func(record *passRecord) bool { return record.stored.rowKey == link.Key }); i >= 0 {
		linkedRecord = records[i]
	}
	if occasion == Assist {
		return r.joinPass(linkedRecord, definition)
	}
	if r.record, err = r.selectRecord(records, linkedRecord, occasion); err != nil {
		return err
	}
	if r.isRecordCurrent(link) {
		return r.continueFromRecord(definition, occasion)
	}
	if r.record == nil {
		r.record = &passRecord{ID: r.ID, Schedule: r.Schedule, Source: r.getSeparateSource()}
		r.record.stored.rowKey = allocateRecordKey(workDigest, r.record, records)
	}
	if r.previous == nil && tableExists && occasion != Fresh {
		if err := r.checkNoFormat1Checkpoints(ctx); err != nil {
			return err
		}
	}
	if !linked {
		definition = r.hashLedgerDefinition()
	}
	r.pass = r.previous
	if r.Course, r.Note, err = decide(r.previous, definition, occasion); err != nil || r.Course == NewPass || listChanges(r.previous, definition) != nil {
		return err
	}
	switch {
	case !linked:
		r.importsPrevious = true
		return nil
	case linkedRecord != nil && linkedRecord != r.record:
		return fmt.Errorf("%w (source): undo that to resume, or start over with --fresh", ErrChanged)
	}
	return fmt.Errorf("%w: pool %s has no record of it in %s, so that database was restored from a backup or is another one; start over with --fresh",
		ErrProgressLost, r.Target.Config().Name, checkpointTable)
}

// resolveWorkDigest adds the schemas of the tables, since several tenants may share one checkpoint table.
func (r *recorder) resolveWorkDigest(ctx context.Context) (string, error) {
	work := []any{r.HashWork(r.Source.Kind(), r.Target.Kind())}
	for _, t := range r.Tables {
		schema, err := getDialect(r.Source).resolveSchema(ctx, r.Source, t.Name)
		if err != nil {
			return "", err
		}
		work = append(work, schema)
		for _, written := range r.sql.statements.writtenTables(t.Name) {
			if schema, err = getDialect(r.Target).resolveSchema(ctx, r.Target, written); err != nil {
				return "", err
			}
			work = append(work, schema)
		}
	}
	return hashValues(work...), nil
}

// getSeparateSource returns the [passRecord.Source] of this run.
func (r *recorder) getSeparateSource() *databaseIdentity {
	if r.sql.sourceIdentity.isSame(r.sql.targetIdentity) {
		return nil
	}
	return &r.sql.sourceIdentity
}

func (r *recorder) matchesSource(record *passRecord, match func(a, b databaseIdentity) bool) bool {
	if record.Source == nil {
		return match(r.sql.sourceIdentity, r.sql.targetIdentity)
	}
	return match(r.sql.sourceIdentity, *record.Source)
}

// selectRecord returns this batch's record among those with its work digest, or nil.
// linked, which the ledger refers to, follows the batch through a change of its schedule or a failover.
func (r *recorder) selectRecord(records []*passRecord, linked *passRecord, occasion Occasion) (*passRecord, error) {
	var ambiguous *passRecord
	for _, record := range records {
		switch {
		case record.ID != r.ID || record.Schedule != r.Schedule:
		case r.matchesSource(record, databaseIdentity.isSame):
			return record, nil
		case r.matchesSource(record, databaseIdentity.mayBeSame) && (!record.Ended || occasion == Once):
			ambiguous = record
		}
	}
	switch {
	case linked != nil && r.matchesSource(linked, databaseIdentity.mayBeSame):
		return linked, nil
	case ambiguous != nil && occasion != Fresh:
		return nil, fmt.Errorf("%s ran the same batch from a source that may be a copy or a predecessor of pool %s: set batch.id if it is a separate database, or start over with --fresh",
			ambiguous.Owner, r.Source.Config().Name)
	}
	return nil, nil
}

// isRecordCurrent is false if there is no record, or the ledger knows of a later pass.
func (r *recorder) isRecordCurrent(link recordLink) bool {
	switch {
	case r.record == nil:
		return false
	case r.previous == nil:
		return true
	case link.Key == r.record.stored.rowKey:
		return link.Sequence <= r.record.Sequence
	}
	hasOtherUnfinishedPass := !r.previous.Ended && r.previous.ID != r.record.ImportedPass
	return !hasOtherUnfinishedPass || !r.record.Ended || r.Schedule == ""
}

func (r *recorder) continueFromRecord(definition map[string]string, occasion Occasion) (err error) {
	r.pass = r.record.getPass()
	if occasion == Due && r.record.Ended && !r.Slot.IsZero() && r.record.Slot.Equal(r.Slot) {
		if chunks, rows := r.pass.failed(); chunks+rows == 0 {
			r.Course, r.Note = Nothing, "nothing to do: "+r.record.Owner+" has completed the pass of this slot"
			return nil
		}
		occasion = Again
	}
	r.Course, r.Note, err = decide(r.pass, definition, occasion)
	return err
}

// joinPass lets this host assist only if its pools reach the leader's databases.
func (r *recorder) joinPass(record *passRecord, definition map[string]string) (err error) {
	r.pass = r.previous
	if r.Course, r.Note, err = decide(r.previous, definition, Assist); err != nil || r.Course == Nothing {
		return err
	}
	matchSource := databaseIdentity.hasSameRows
	if r.DeleteSource {
		matchSource = databaseIdentity.isSame
	}
	switch {
	case record == nil || record.stored.job != r.previous.ID:
		return describeOtherDatabase(r.Target)
	case !r.matchesSource(record, matchSource):
		return describeOtherDatabase(r.Source)
	}
	r.record = record
	r.log.pass, r.log.recordKey, r.log.runToken = record.Pass, record.stored.rowKey, r.previous.ID
	return nil
}

func describeOtherDatabase(db *pool.Pool) error {
	return fmt.Errorf("pool %s reaches another database on this host than on the one that began the pass: correct its url, or start over with --fresh", db.Config().Name)
}

// takeOwnership makes this run the only one that can write to the pass, until release is called.
func (r *recorder) takeOwnership(ctx context.Context) (release func(), err error) {
	if err := persist(ctx, briefly, func() error { return r.log.createTable(ctx) }); err != nil {
		return nil, err
	}
	// The ledger admits one run at a time, so an owner that used this ledger is gone.
	if owner := r.record.stored.job; owner != "" && (r.previous == nil || r.previous.ID != owner) {
		if err := r.log.waitUntilAbandoned(ctx, r.record); err != nil {
			return nil, err
		}
	}
	var imported []Chunk
	if r.importsPrevious {
		if imported, err = r.Ledger.ListChunks(ctx, r.previous.ID); err != nil {
			return nil, err
		}
	}
	record, replacedPass := r.record, r.record.Pass
	if r.Course == NewPass || r.importsPrevious {
		link, _ := getAnnotation[recordLink](r.previous, annotationRecord)
		record.Pass, record.Sequence, record.Slot = passIDPrefix+rand.Text(), max(record.Sequence, link.Sequence)+1, r.Slot
	}
	if r.importsPrevious {
		record.ImportedPass = r.previous.ID
	}
	host, _ := os.Hostname() // it cannot fail on Linux
	record.ID, record.Schedule, record.Source = r.ID, r.Schedule, r.getSeparateSource()
	record.Definition, record.Owner = r.hashRecordedDefinition(), fmt.Sprintf("job %s on %s", r.Name, host)
	record.setPass(r.pass)
	record.Ended = r.Course == Nothing
	r.log.pass, r.log.recordKey, r.log.runToken = record.Pass, record.stored.rowKey, rand.Text()

	err = r.log.writeRecord(ctx, record, r.log.runToken, func(ctx context.Context, tx *pool.Tx) error {
		if replacedPass != "" && replacedPass != record.Pass {
			if err := r.log.deleteCheckpoints(ctx, tx, replacedPass); err != nil {
				return err
			}
		}
		if r.importsPrevious && !record.Ended {
			if err := r.importFormat1Pass(ctx, tx, imported); err != nil {
				return err
			}
		}
		return r.log.resetHeartbeat(ctx, tx, record.getHeartbeatKey(), r.log.runToken)
	})
	if errors.Is(err, errRecordTaken) {
		return nil, ErrBusy
	} else if err != nil {
		return nil, describeTableError(err)
	}
	return r.log.startHeartbeat(ctx, record.getHeartbeatKey(), r.log.runToken), nil
}

// loadProgress replaces the run's pass with what the record and its checkpoints hold.
func (r *recorder) loadProgress(ctx context.Context) error {
	r.log.pass = r.record.Pass
	pass := &Pass{ID: r.log.runToken, Job: r.Name, Definition: maps.Clone(r.record.Definition)}
	setAnnotation(pass, annotationRecord, recordLink{r.record.stored.rowKey, r.record.Pass, r.record.Sequence})
	for i, recorded := range r.record.Tables {
		progress, err := r.log.replayTable(ctx, i)
		if err != nil {
			return err
		}
		if err := r.tables[i].checkNotRestored(ctx, r.Target, progress.samples); err != nil {
			return err
		}
		state := TableState{
			Name: recorded.Name, KeyColumns: recorded.KeyColumns, End: recorded.End,
			Cursor: progress.cursor, Planned: progress.doneRows, Done: progress.doneRows,
		}
		var chunks []Chunk
		chunks, state.LastChunk = progress.listChunks()
		for _, chunk := range chunks {
			chunk.Pass, chunk.Table, chunk.Rows = pass.ID, i, 1
			if !chunk.Single {
				if chunk.Rows, err = r.tables[i].count(ctx, chunk.Range); err != nil {
					return err
				}
			}
			state.Planned += chunk.Rows
			state.Open++
			pass.Pending = append(pass.Pending, chunk)
		}
		pass.Tables = append(pass.Tables, state)
	}
	r.pass = pass
	return nil
}

// rebuildLedger begins the run's pass in the ledger, from the checkpoints.
func (r *recorder) rebuildLedger(ctx context.Context) error {
	if err := persist(ctx, briefly, func() error { return r.loadProgress(ctx) }); err != nil {
		return err
	}
	if err := r.Ledger.Begin(ctx, *r.pass); err != nil {
		return err
	}
	if link, _ := getAnnotation[recordLink](r.previous, annotationRecord); link.Pass != r.record.Pass {
		return nil
	}
	r.earlierFailedChunks, _ = r.previous.failed()
	if lostRows := r.previous.done() - r.pass.done(); lostRows > 0 {
		return r.describeLostCheckpoints(lostRows)
	}
	return nil
}

func (r *recorder) describeLostCheckpoints(rowCount int64) error {
	return fmt.Errorf("%w: pool %s has lost the checkpoints of %s, as after a restore or a failover; if it lost their changes too, the next run repeats them, or else start over with --fresh",
		ErrProgressLost, r.Target.Config().Name, counted(rowCount, "row"))
}

// endPass records the end, once the checkpoints prove what the ledger reports.
func (r *recorder) endPass(ctx context.Context) error {
	chunks, rows := r.pass.failed()
	complete := chunks+rows == 0
	for i, state := range r.pass.Tables {
		var progress *replay
		err := persist(ctx, patiently, func() (err error) {
			progress, err = r.log.replayTable(ctx, i)
			return err
		})
		if err != nil {
			return err
		}
		if progress.doneRows < state.Done || complete && !progress.isComplete(state.End) {
			return r.describeLostCheckpoints(state.Done - progress.doneRows)
		}
	}
	r.record.setPass(r.pass)
	r.record.Ended = true
	return r.log.writeRecord(ctx, r.record, r.log.runToken, func(ctx context.Context, tx *pool.Tx) error {
		if !complete {
			return nil
		}
		return r.log.deleteCheckpoints(ctx, tx, r.record.Pass)
	})
}
