package pool

import (
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// A maintenanceReport collects the errors that MySQL's OPTIMIZE, ANALYZE, CHECK and REPAIR
// return as rows of a successful result.
type maintenanceReport struct{ failures []tableFailure }

type tableFailure struct{ table, operation, message string }

// observeRows returns the function that takes the rows of a result set with these columns.
func (m *maintenanceReport) observeRows(r request, columns []string) RowFunc {
	if r.IsQuery() || !slices.Equal(columns, []string{"Table", "Op", "Msg_type", "Msg_text"}) {
		return r.each
	}
	return func(row Row) error {
		failure := tableFailure{row.Values[0].String(), row.Values[1].String(), row.Values[3].String()}
		switch messageType := strings.ToLower(row.Values[2].String()); {
		case messageType == "error", messageType == "status" && failure.message == "Operation failed":
			m.failures = append(m.failures, failure)
		case messageType == "status" && failure.message == "OK" && failure.operation == "repair": // it lists what it repaired
			m.failures = slices.DeleteFunc(m.failures, func(f tableFailure) bool { return f.table == failure.table })
		}
		return r.each(row)
	}
}

func (m *maintenanceReport) getError() error {
	if len(m.failures) == 0 {
		return nil
	}
	first := m.failures[0]
	return faultError{fmt.Errorf("%s of %s failed: %s", first.operation, first.table, first.message), refused}
}

// recordNotice keeps the warnings with which PostgreSQL's VACUUM and ANALYZE skip a table.
func (s *postgresSession) recordNotice(_ *pgconn.PgConn, notice *pgconn.Notice) {
	if notice.SeverityUnlocalized == "WARNING" && strings.HasPrefix(notice.Routine, "vacuum_is_") {
		s.skipWarnings = append(s.skipWarnings, notice.Message)
	}
}

// checkSkippedTables fails if r names a table that was skipped. Without a name, VACUUM
// means the tables that the user may process.
func (s *postgresSession) checkSkippedTables(r request) error {
	for _, warning := range s.skipWarnings {
		c := parseCode(Postgres, r.SQL)
		for i := range c {
			if name := c.getName(i); name != "" && strings.Contains(strings.ToUpper(warning), `"`+name+`"`) {
				return fmt.Errorf("%s failed: %s", r.Verb, warning)
			}
		}
	}
	return nil
}
