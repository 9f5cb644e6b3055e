package pool

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// The reasons for an [ErrPartialWrite].
const (
	reasonStoredCode       = "a procedure or block can commit before it fails"
	reasonImplicitCommit   = "MySQL commits around DDL"
	reasonNonTransactional = "changes to a non-transactional table, such as a MyISAM or Aria one, cannot be rolled back"
	reasonUnverified       = "the server could not be asked whether a non-transactional table was changed"
)

// MySQL's error numbers.
const (
	numberIncompleteRollback = 1196
	numberDoesNotExist       = 1305 // a procedure or a savepoint
	numberWrongArgumentCount = 1318
	numberInTransaction      = 1568
)

// runsStoredCode reports whether r runs statements that its verb does not show, and that may commit.
func runsStoredCode(r request) bool {
	switch r.Verb {
	case "CALL", "EXECUTE", "BEGIN", "DECLARE", "IF", "CASE", "LOOP", "WHILE", "REPEAT", "FOR":
		return true
	case "SET":
		return parseCode(MySQL, r.SQL).hasKeyword("STATEMENT", "AUTOCOMMIT")
	}
	return r.Verb == "" && r.Stateful // all of it is in a /*! … */ comment
}

func commitsImplicitly(r request) bool {
	switch r.Verb {
	case "CREATE", "DROP":
		return !r.Stateful || !isTemporaryObject(parseCode(MySQL, r.SQL))
	case "ALTER", "TRUNCATE", "RENAME", "ANALYZE", "OPTIMIZE", "CHECK", "REPAIR", "LOCK", "FLUSH", "GRANT", "REVOKE",
		"RESET", "INSTALL", "UNINSTALL", "CACHE", "STOP", "CHANGE":
		return true
	}
	return false
}

func mayChangeRows(r request) bool {
	switch r.Verb {
	case "SELECT", "VALUES", "DO", "SET", "LOAD":
		return r.MayWrite
	}
	return r.ChangesRows() || runsStoredCode(r)
}

func (s *mysqlSession) explainPartialWrite(ctx context.Context, r request, cause error) string {
	switch {
	case !s.wasSent || !mayChangeRows(r) || errors.Is(cause, ErrPartialWrite):
		return ""
	case runsStoredCode(r):
		if isRejectedCall(r, cause) {
			return ""
		}
		return reasonStoredCode
	case getErrorNumber(cause) == 1064, faultOf(cause) == readOnly, faultOf(cause) == busy: // 1064 is a syntax error
		return ""
	}
	isIncomplete, isTruncated, err := s.readRollbackWarning(ctx)
	// MariaDB gives that warning only if the statement also used a transactional table.
	if err == nil && !isIncomplete && (isTruncated || s.isMariaDB) {
		isIncomplete, err = s.findNonTransactionalWrite(ctx, r, !isTruncated)
	}
	return describeRollback(isIncomplete, err)
}

func describeRollback(isIncomplete bool, err error) string {
	switch {
	case err != nil:
		return reasonUnverified
	case isIncomplete:
		return reasonNonTransactional
	}
	return ""
}

// isRejectedCall reports whether cause is about the procedure that r names, which therefore did not start.
func isRejectedCall(r request, cause error) bool {
	if number := getErrorNumber(cause); r.Verb != "CALL" || number != numberDoesNotExist && number != numberWrongArgumentCount {
		return false
	}
	c := parseCode(MySQL, r.SQL)
	name, message := c.getName(c.findTopLevel("(", ";")-1), strings.ToUpper(cause.Error())
	return strings.Contains(message, "PROCEDURE") && (strings.Contains(message, "."+name+" ") || strings.Contains(message, "."+name+";"))
}

// readRollbackWarning reports whether the previous statement warned of an incomplete rollback,
// and whether it had more warnings than the server keeps.
func (s *mysqlSession) readRollbackWarning(ctx context.Context) (isIncomplete, isTruncated bool, err error) {
	var count int64
	err = s.queryRows(ctx, "SHOW WARNINGS", func(v []Value) {
		count++
		isIncomplete = isIncomplete || v[1].Int() == numberIncompleteRollback
	})
	return isIncomplete, count >= s.maxWarnings, err
}

// checkNoOpenTransaction follows stored code that ran outside of a transaction. Its
// connection is retired, which would silently roll back one that it left open.
func (s *mysqlSession) checkNoOpenTransaction(ctx context.Context) error {
	err := s.exec(ctx, "SET TRANSACTION READ WRITE")
	if getErrorNumber(err) == numberInTransaction {
		return markPartialWrite(errors.New("the procedure or block left a transaction open, which was rolled back: end it with COMMIT"), reasonStoredCode)
	}
	return err
}

// A mysqlAudit records the statements of a transaction, to decide after a failure whether
// the rollback undid all of them. Only stored code costs a round trip before a failure.
type mysqlAudit struct {
	session *mysqlSession
	budget  *budget

	writes            []request
	hasImplicitCommit bool
	// hasSavepoint is set before stored code runs. The savepoint ends if that code ends the transaction.
	hasSavepoint bool
}

const auditSavepoint = "SAVEPOINT scheduld_audit"

// recordStatement precedes each statement.
func (a *mysqlAudit) recordStatement(ctx context.Context, r request) error {
	if ctx.Err() != nil {
		return nil //nolint:nilerr // r is not sent, and reports the cause itself
	}
	a.hasImplicitCommit = a.hasImplicitCommit || commitsImplicitly(r)
	if mayChangeRows(r) && (len(a.writes) == 0 || a.writes[len(a.writes)-1].SQL != r.SQL) {
		a.writes = append(a.writes, request{SQL: r.SQL, Verb: r.Verb})
	}
	if a.hasSavepoint || !runsStoredCode(r) {
		return nil
	}
	err := a.session.exec(ctx, auditSavepoint)
	a.hasSavepoint = err == nil
	return err
}

// checkNotRolledBack precedes COMMIT, which would succeed after a procedure's own ROLLBACK.
func (a *mysqlAudit) checkNotRolledBack(ctx context.Context) error {
	if !a.hasSavepoint {
		return nil
	}
	err := a.session.exec(ctx, "RELEASE "+auditSavepoint)
	if getErrorNumber(err) != numberDoesNotExist {
		a.hasSavepoint = err != nil
		return err
	}
	commands, err := a.session.listTransactionCommands(ctx)
	if err == nil && slices.Contains(commands, "Com_rollback") {
		return errors.New("a procedure rolled back the transaction without raising an error: add RESIGNAL to its handler")
	}
	return err
}

// explainCommit precedes ROLLBACK. It returns why part of the transaction may have committed, or "".
func (a *mysqlAudit) explainCommit(ctx context.Context, isConnected bool, cause error) string {
	switch {
	case a.hasImplicitCommit:
		return reasonImplicitCommit
	case !a.hasSavepoint:
		return ""
	case !isConnected:
		return reasonStoredCode
	case a.session.exec(ctx, "RELEASE "+auditSavepoint) == nil:
		return ""
	case faultOf(cause) == conflict: // a deadlock ends the savepoint too
		if commands, err := a.session.listTransactionCommands(ctx); err == nil && len(commands) == 0 {
			return ""
		}
	}
	return reasonStoredCode
}

// explainIncompleteRollback follows ROLLBACK, or the loss of the connection. It returns why
// changes may remain, or "".
func (a *mysqlAudit) explainIncompleteRollback(ctx context.Context, isRolledBack bool) string {
	if len(a.writes) == 0 {
		return ""
	}
	if isRolledBack {
		if isIncomplete, isTruncated, err := a.session.readRollbackWarning(ctx); isIncomplete || err == nil && !isTruncated {
			return describeRollback(isIncomplete, nil)
		}
	}
	isIncomplete := false
	err := a.budget.withControlSlot(ctx, func() error {
		return a.session.withSecondSession(ctx, func(other *mysqlSession) (err error) {
			for i := 0; i < len(a.writes) && !isIncomplete && err == nil; i++ {
				isIncomplete, err = other.findNonTransactionalWrite(ctx, a.writes[i], false)
			}
			return err
		})
	})
	if err != nil && a.session.isBackground {
		return "" // its caller has checked the engines, and has to outlast an outage
	}
	return describeRollback(isIncomplete, err)
}

// nonCommittingCommand matches the status variables of statements that never end a transaction.
var nonCommittingCommand = regexp.MustCompile(`^Com_(select|insert|update|delete|replace|do$|set_option|call_procedure|compound_sql|` +
	`signal|resignal|get_diagnostics|show_|stmt_|prepare_sql|execute_|dealloc_sql|admin_commands|.*savepoint|.*_temporary_table)`)

// listTransactionCommands returns the status variables of the statements that may have ended a
// transaction in this session, apart from the pool's own. They count statements in procedures too.
func (s *mysqlSession) listTransactionCommands(ctx context.Context) (commands []string, err error) {
	err = s.queryRows(ctx, "SHOW SESSION STATUS LIKE 'Com%'", func(v []Value) {
		if name := v[0].String(); strings.HasPrefix(name, "Com_") && v[1].Int() > s.sentCounts[name] && !nonCommittingCommand.MatchString(name) {
			commands = append(commands, name)
		}
	})
	if err != nil {
		return nil, fmt.Errorf("cannot check whether a procedure ended the transaction: %w", err)
	}
	return commands, nil
}
