package batch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/scheduld/scheduld/jobs/pool"
)

// A verifier inserts the rows of one source table into its target, and compares what is stored there with them.
type verifier struct {
	target      *pool.Pool
	targetTable string
	// schema is the target's when the run began.
	schema  tableSchema
	encoder rowEncoder

	// statement is the user's, and strictInsert is the same without its conflict clause.
	statement, strictInsert template
	// selected are the target columns to read. keyPairs is the subset of pairs that finds a row.
	selected        []column
	pairs, keyPairs []comparedPair
}

// A comparedPair adds the positions in a row that was read from the target.
type comparedPair struct {
	columnPair
	targetIndex, targetAuxiliaryIndex int
}

var errNotVerifiable = errors.New("its sql is not a single INSERT INTO table ({columns}) VALUES {rows}, with or without a conflict clause")

func (c *sqlCell) newVerifier(ctx context.Context, t *table) (v *verifier, err error) {
	plan := t.copyPlans[0]
	if len(c.statements) != 1 || plan.insert == nil || !plan.insert.verifiable {
		return nil, errNotVerifiable
	}
	v = &verifier{target: c.target, targetTable: c.statements.writtenTables(t.Name)[0], encoder: plan.encoder, statement: c.statements[0]}
	if v.schema, err = readTableSchema(ctx, c.target, c.target, v.targetTable, false); err != nil {
		return nil, err
	}
	if err := c.checkTargetStorage(ctx, t, v); err != nil {
		return nil, err
	}
	v.strictInsert = plan.insert.withoutConflictClause(v.statement, v.schema.storage)
	uniqueIndexes := slices.DeleteFunc(slices.Clone(plan.target.indexes), func(ix index) bool { return !ix.unique })
	if (plan.insert.replacesRows || v.schema.storage.replacesOnConflict) && len(uniqueIndexes) > 1 {
		v.statement = v.strictInsert // replacing one row could delete a second through another index
	}
	if slices.ContainsFunc(c.spec.Tables, func(other Table) bool {
		return other.Name != t.Name && c.statements.writtenTables(other.Name)[0] == v.targetTable
	}) {
		v.statement = v.strictInsert // the row with the same key may be from another source table
	}

	pairs := slices.Clone(plan.pairs)
	for _, source := range t.generatedByTarget {
		targets, _ := plan.target.lookUp([]string{source.name}) // it was found by this name
		pairs = append(pairs, t.newColumnPair(source, targets[0]))
	}
	for _, pair := range pairs {
		if pair.target.name == "" {
			return nil, fmt.Errorf("the columns of %s cannot be read: grant the pool's user SELECT on it", v.targetTable)
		}
		v.addPair(pair)
	}
	for _, keyColumn := range t.key {
		i := slices.IndexFunc(v.pairs, func(pair comparedPair) bool { return pair.source == keyColumn })
		if i < 0 {
			return nil, fmt.Errorf("the key column %s is not copied, so a row cannot be found in %s", keyColumn.name, v.targetTable)
		}
		v.keyPairs = append(v.keyPairs, v.pairs[i])
	}
	if err := execute(ctx, c.target, v.newSelect().write("1 = 0").statement()); err != nil {
		return nil, fmt.Errorf("%w; grant the pool's user SELECT on %s", err, v.targetTable)
	}
	return v, nil
}

func (v *verifier) addPair(pair columnPair) {
	compared := comparedPair{columnPair: pair, targetIndex: len(v.selected)}
	v.selected = append(v.selected, pair.target)
	if pair.target.class == classInstant {
		compared.targetAuxiliaryIndex = len(v.selected)
		v.selected = append(v.selected, pair.target.getAuxiliary())
	}
	v.pairs = append(v.pairs, compared)
}

// checkTargetStorage rejects a target that a crash, or the DELETE itself, would empty.
func (c *sqlCell) checkTargetStorage(ctx context.Context, t *table, v *verifier) error {
	target, source := v.schema.storage, t.schema.storage
	isNamesake := t.db.Kind() == c.target.Kind() && target.schema == source.schema && target.name == source.name && !c.isOneServer()
	switch {
	case target.nonDurableReason != "":
		return fmt.Errorf("the target %s %s, and not a durable table", v.targetTable, target.nonDurableReason)
	case isNamesake && (target.subscribed || c.targetIdentity.replicatesFrom(c.sourceIdentity)):
		return fmt.Errorf("the target %s is a replica of the source, so the DELETE would reach it too", v.targetTable)
	case target.asyncCommit && c.target.Kind() == pool.SQLite && !c.isOneServer():
		return getDialect(c.target).requestDurableCommit(ctx, c.target)
	}
	return nil
}

// A rowMatch is what the target holds under the key of one source row.
type rowMatch struct {
	identical bool
	// difference describes a row with the same key and other values. It is empty if there is none.
	difference string
}

// insertRows inserts those of the rows that the target does not hold already. Only a row whose
// key is taken meets the user's conflict clause, so no row with another key can be overwritten.
func (v *verifier) insertRows(ctx context.Context, tx pool.Querier, rows, encoded Rows) error {
	matches, err := v.matchRows(ctx, tx, rows, encoded)
	if err != nil {
		return err
	}
	absent := encoded.filter(func(i int) bool { return matches[i] == rowMatch{} })
	if _, err := v.strictInsert.run(ctx, tx, v.target.Kind(), absent); err != nil {
		return err
	}
	conflicting := encoded.filter(func(i int) bool { return !matches[i].identical && matches[i].difference != "" })
	_, err = v.statement.run(ctx, tx, v.target.Kind(), conflicting)
	return err
}

// findMissingRows returns the rows that the target does not hold unchanged.
func (v *verifier) findMissingRows(ctx context.Context, db pool.Querier, rows, encoded Rows) (missing []FailedRow, err error) {
	matches, err := v.matchRows(ctx, db, rows, encoded)
	for i, match := range matches {
		if !match.identical {
			reason := cmp.Or(match.difference, "it has no row with this key after the INSERT")
			missing = append(missing, FailedRow{cloneKey(rows.key(i)), clip(fmt.Sprintf("not deleted, since %s does not hold it unchanged: %s", v.targetTable, reason))})
		}
	}
	return missing, err
}

// matchRows reads the target's rows with the keys of rows, and returns one match for each of rows.
func (v *verifier) matchRows(ctx context.Context, db pool.Querier, rows, encoded Rows) ([]rowMatch, error) {
	matcher := &rowMatcher{verifier: v, rows: rows, matches: make([]rowMatch, rows.Len())}
	for _, lookup := range v.buildLookups(encoded) {
		if _, err := db.Query(ctx, lookup, matcher.matchStoredRow); err != nil {
			return nil, err
		}
	}
	return matcher.matches, nil
}

func (v *verifier) newSelect() *query {
	return newQuery(v.target.Kind()).write("SELECT ").selected(v.selected).write(" FROM ").table(v.targetTable).write(" WHERE ")
}

// buildLookups names the keys one by one, since the target may sort them differently. Dense integers make one range.
func (v *verifier) buildLookups(encoded Rows) (lookups []pool.Statement) {
	const (
		maxRangePerRow   = 4
		maxCompositeKeys = 200 // SQLite limits the depth of an expression
	)
	bindKeyValue := func(q *query, pair comparedPair, row []pool.Value) {
		q.bindKey([]column{pair.target}, Key{row[pair.sourceIndex]})
	}
	first := v.keyPairs[0]
	if len(v.keyPairs) > 1 {
		for rows := range encoded.parts(maxCompositeKeys) {
			q := v.newSelect()
			lookups = append(lookups, q.each(rows.Len(), " OR ", func(i int) {
				q.each(len(v.keyPairs), " AND ", func(j int) {
					bindKeyValue(q.name(v.keyPairs[j].target.name).write(" = "), v.keyPairs[j], rows.whole(i))
				})
			}).statement())
		}
		return lookups
	}
	lowest, highest := encoded.whole(0)[first.sourceIndex], encoded.whole(encoded.Len() - 1)[first.sourceIndex]
	isInteger := lowest.Type == pool.Integer && highest.Type == pool.Integer && first.target.class == classNumber
	if span := highest.Int() - lowest.Int(); isInteger && span > 0 && span < int64(maxRangePerRow*encoded.Len()) {
		q := v.newSelect().name(first.target.name).write(" BETWEEN ").bind(lowest.Arg()).write(" AND ").bind(highest.Arg())
		return []pool.Statement{q.statement()}
	}
	for rows := range encoded.parts(maxKeyValues) {
		q := v.newSelect().name(first.target.name).write(" IN (")
		lookups = append(lookups, q.each(rows.Len(), ",", func(i int) { bindKeyValue(q, first, rows.whole(i)) }).write(")").statement())
	}
	return lookups
}

// A rowMatcher assigns rows of the target to the source rows with the same key.
type rowMatcher struct {
	*verifier
	rows    Rows
	matches []rowMatch
	// nextIndex is tried first, since both sides are usually in the same order.
	nextIndex int
	// indexesByKey is built when they are not.
	indexesByKey map[string][]int
}

func (p comparedPair) getSourceValue(row []pool.Value) typedValue {
	return typedValue{row[p.sourceIndex], p.source.class, row[p.sourceAuxiliaryIndex].Bytes}
}

func (p comparedPair) getStoredValue(row []pool.Value) typedValue {
	return typedValue{row[p.targetIndex], p.target.class, row[p.targetAuxiliaryIndex].Bytes}
}

// findDifference returns the first of pairs whose value is not preserved, or nil.
func findDifference(pairs []comparedPair, source, stored []pool.Value) *comparedPair {
	for i := range pairs {
		if pair := &pairs[i]; !isPreserved(pair.getSourceValue(source), pair.getStoredValue(stored)) {
			return pair
		}
	}
	return nil
}

func (m *rowMatcher) matchStoredRow(stored pool.Row) error {
	if m.nextIndex < m.rows.Len() && m.compareRow(m.nextIndex, stored.Values) {
		return nil
	}
	if m.indexesByKey == nil {
		m.indexSourceRows()
	}
	var key []byte
	for _, pair := range m.keyPairs {
		key = pair.getStoredValue(stored.Values).appendMatchKey(key, pair.source.class)
	}
	for _, i := range m.indexesByKey[string(key)] {
		if m.compareRow(i, stored.Values) {
			break
		}
	}
	return nil
}

func (m *rowMatcher) indexSourceRows() {
	m.indexesByKey = make(map[string][]int, m.rows.Len())
	for i := range m.rows.Len() {
		var key []byte
		for _, pair := range m.keyPairs {
			key = pair.getSourceValue(m.rows.whole(i)).appendMatchKey(key, pair.target.class)
		}
		m.indexesByKey[string(key)] = append(m.indexesByKey[string(key)], i)
	}
}

// compareRow records how stored compares with the source row at index, and returns false if their keys differ.
func (m *rowMatcher) compareRow(index int, stored []pool.Value) bool {
	source := m.rows.whole(index)
	if findDifference(m.keyPairs, source, stored) != nil {
		return false
	}
	m.nextIndex = index + 1
	if pair := findDifference(m.pairs, source, stored); pair == nil {
		m.matches[index].identical = true
	} else {
		m.matches[index].difference = fmt.Sprintf("column %s is %s there, and %s in the source",
			pair.target.name, abbreviateValue(stored[pair.targetIndex]), abbreviateValue(source[pair.sourceIndex]))
	}
	return true
}

func abbreviateValue(v pool.Value) string {
	const maxLength = 40
	if v.Type == pool.Null {
		return "NULL"
	} else if len(v.Bytes) > maxLength {
		return fmt.Sprintf("%s… (%d bytes)", Key{{Type: v.Type, Bytes: v.Bytes[:maxLength]}}, len(v.Bytes))
	}
	return Key{v}.String()
}
