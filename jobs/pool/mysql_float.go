package pool

import (
	"database/sql/driver"
	"errors"
)

// MySQL's text protocol rounds a FLOAT to six digits. The binary protocol is exact, but a
// prepared statement costs one more round trip. So a query that only reads is sent as text,
// and again if it has a FLOAT column. One that cannot be repeated is prepared until it is known
// to have none.

// A floatCache records whether a statement returned a FLOAT column.
type floatCache map[string]bool

const (
	maxCachedStatements = 256
	maxCachedSQLSize    = 4 << 10
	maxMySQLParameters  = 1<<16 - 1
)

func (c *floatCache) storeResult(sql string, hasFloat bool) {
	if len(sql) > maxCachedSQLSize {
		return
	}
	if *c == nil || len(*c) >= maxCachedStatements {
		*c = floatCache{}
	}
	(*c)[sql] = hasFloat
}

// needsExactFloats is false for the writes of a background transaction: they are too frequent
// to prepare, and read a FLOAT as a DOUBLE where they need it.
func (s *mysqlSession) needsExactFloats(r request) bool {
	returnsRows := r.Verb == "SELECT" || r.Verb == "TABLE" || r.Verb == "VALUES" || r.Verb == "CALL" || r.ChangesRows() && r.Returning
	return returnsRows && (isRepeatable(r) || !r.inTx || !s.isBackground)
}

func isRepeatable(r request) bool { return !r.MayWrite && !r.Stateful }

func (s *mysqlSession) needsBinaryProtocol(r request) bool {
	if !s.needsExactFloats(r) || len(r.Args) > maxMySQLParameters {
		return false
	}
	hasFloat, isKnown := s.floats[r.SQL]
	return hasFloat || !isKnown && !isRepeatable(r)
}

// checkFloatColumns precedes the rows of each result set. It returns [driver.ErrSkip] if r
// has to be sent again as a prepared statement.
func (s *mysqlSession) checkFloatColumns(r request, via sender, rows driver.RowsColumnTypeDatabaseTypeName, columnCount int) error {
	if !s.needsExactFloats(r) {
		return nil
	}
	hasFloat := false
	for i := range columnCount {
		hasFloat = hasFloat || rows.ColumnTypeDatabaseTypeName(i) == "FLOAT"
	}
	if hasFloat || !isRepeatable(r) {
		s.floats.storeResult(r.SQL, hasFloat)
	}
	if _, isText := via.(directly); !isText || !hasFloat {
		return nil
	} else if isRepeatable(r) {
		return driver.ErrSkip
	}
	err := faultError{errors.New("the server rounded a FLOAT column of the result to six digits: select it as column + 0e0"), refused}
	if r.inTx {
		return err
	}
	return markPartialWrite(err, "the statement has run")
}
