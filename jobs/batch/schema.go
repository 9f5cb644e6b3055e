package batch

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/scheduld/scheduld/jobs/pool"
)

// A tableSchema is what the safety of delete_source depends on, in its source or its target.
type tableSchema struct {
	columns []column
	storage storage
	// effects is read only if tracksEffects.
	effects       deleteEffects
	tracksEffects bool
}

// readTableSchema runs its queries on tx, which is db or one of its transactions.
func readTableSchema(ctx context.Context, db *pool.Pool, tx pool.Querier, table string, tracksEffects bool) (s tableSchema, err error) {
	s.tracksEffects = tracksEffects
	if s.columns, err = getDialect(db).readColumns(ctx, tx, table); err != nil {
		return s, err
	}
	if s.storage, err = getDialect(db).readStorage(ctx, tx, table); err != nil || !tracksEffects {
		return s, err
	}
	s.effects, err = getDialect(db).readDeleteEffects(ctx, tx, s.storage)
	return s, err
}

// checkUnchanged reads the schema again. It follows the writes of tx, whose locks keep DDL out until it ends.
func (s tableSchema) checkUnchanged(ctx context.Context, db *pool.Pool, tx pool.Querier, table string) (tableSchema, error) {
	current, err := readTableSchema(ctx, db, tx, table, s.tracksEffects)
	isSameColumn := func(a, b column) bool {
		return a.name == b.name && a.declaration == b.declaration && a.generated == b.generated
	}
	var changed string
	switch {
	case err != nil:
		return current, err
	case !slices.EqualFunc(s.columns, current.columns, isSameColumn):
		changed = "columns"
	case s.storage.nonDurableReason != current.storage.nonDurableReason || s.storage.subscribed != current.storage.subscribed:
		changed = "storage"
	case !reflect.DeepEqual(s.effects, current.effects):
		changed = "triggers or foreign keys"
	default:
		return current, nil
	}
	return current, fatalError{fmt.Errorf("the %s of %s in pool %s changed during the pass; the next run checks the table again and resumes", changed, table, db.Config().Name)}
}
