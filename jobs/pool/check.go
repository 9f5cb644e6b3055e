package pool

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/scheduld/scheduld/jobs/pool/sqltext"
)

const useTransaction = "put it in one list with the statements that depend on it " +
	`(a job's sql = [...], a worker's "statements"), which runs as one transaction`

// CheckStatements reports why a pool of that kind would reject statements, or would discard
// their effect. With inTransaction they form one transaction; otherwise each commits alone.
// It does no I/O.
//
// [Pool.Query] and [Tx.Query] apply the same rules to each statement, except that Pool.Query
// permits SELECT … FOR UPDATE, with which a Go program can wait for a row's lock.
func CheckStatements(kind Kind, statements []string, inTransaction bool) error {
	hasEffect := !inTransaction || len(statements) == 0
	for i, sql := range statements {
		traits := kind.Syntax().Traits(sql)
		err := checkStatement(kind, sql, traits, inTransaction)
		if err == nil && !inTransaction && isLockingRead(kind, sql, traits) {
			err = errors.New("the row locks of this SELECT would be released as soon as it returns: " + useTransaction)
		}
		if err != nil && len(statements) > 1 {
			return fmt.Errorf("statement %d: %w", i+1, err)
		} else if err != nil {
			return err
		}
		hasEffect = hasEffect || !traits.Stateful && !traits.Scoped || findSessionEffect(kind, parseCode(kind, sql), traits) == ""
	}
	if !hasEffect {
		return errors.New("the list only takes locks or changes settings, which end with its transaction: add the statements that depend on them to the same list")
	}
	return nil
}

// versionedComment matches the code in a comment such as /*!40101 SET NAMES utf8 */, which MySQL runs.
var versionedComment = regexp.MustCompile(`(?s)/\*M?!\d*(.*?)\*/`)

func checkStatement(kind Kind, sql string, traits sqltext.Traits, inTransaction bool) error {
	if !traits.Stateful && !traits.Scoped && !traits.Several {
		return nil
	}
	if kind == MySQL && traits.Verb == "" {
		if match := versionedComment.FindStringSubmatch(sql); match != nil {
			sql, traits = match[1], kind.Syntax().Traits(match[1])
		}
	}
	c := parseCode(kind, sql)
	switch {
	case inTransaction && traits.EndsTransaction():
		return fmt.Errorf("%s cannot be part of a transaction: leave it out", traits.Verb)
	case kind == SQLite && traits.Several && !isSingleTrigger(c):
		return errors.New("that is several statements: give them as a list")
	case kind == Postgres && traits.Verb == "COPY" && c.findTopLevel("STDIN", "STDOUT") < len(c):
		return errors.New("COPY with STDIN or STDOUT needs a data stream, which a pool does not have: use INSERT or SELECT, or run psql as a command")
	case kind == Postgres && traits.Verb == "LISTEN":
		return errors.New("LISTEN needs a connection of its own, which a pool does not give")
	case kind == SQLite && getSetPragma(c) == "FOREIGN_KEYS":
		return errors.New("PRAGMA foreign_keys has no effect alone or in a transaction: set it in the pool's url, as in ?_pragma=foreign_keys(0)")
	case inTransaction:
		return nil
	case isTransactionControl(c, traits):
		return fmt.Errorf("%s has no effect by itself, because each statement may run on a different connection: "+
			`for a transaction, give its statements as one list (a job's sql = [...], a worker's "statements"), without BEGIN and COMMIT`, traits.Verb)
	}
	if effect := findSessionEffect(kind, c, traits); effect != "" {
		advice := useTransaction
		if effect == "SET" || effect == "PRAGMA" {
			advice += ", or make it an option of the pool's url"
		}
		return fmt.Errorf("%s has no effect by itself, because the next statement may run on a different connection: %s", effect, advice)
	}
	if function := findSessionRead(kind, c, traits); function != "" {
		return fmt.Errorf("%s() would return the value of another user of the connection: use insert_id or RETURNING, or put it in one list after the statement that it refers to", function)
	}
	return nil
}

func isTransactionControl(c code, traits sqltext.Traits) bool {
	switch traits.Verb {
	case "BEGIN": // MariaDB's BEGIN NOT ATOMIC … END is a block
		return !c.getToken(1).Is("NOT")
	case "START": // not START REPLICA
		return c.getToken(1).Is("TRANSACTION")
	case "COMMIT", "ROLLBACK":
		return !c.getToken(1).Is("PREPARED")
	case "XA": // a prepared transaction can be ended from any connection
		return !c.getToken(1).Is("RECOVER", "COMMIT", "ROLLBACK")
	}
	return traits.EndsTransaction() || slices.Contains([]string{"SAVEPOINT", "RELEASE", "ROLLBACK TO"}, traits.Verb)
}

var (
	sessionVerbs = map[Kind][]string{
		MySQL:    strings.Fields("USE LOCK UNLOCK PREPARE DEALLOCATE HANDLER BACKUP"),
		Postgres: strings.Fields("SET RESET DISCARD LOCK PREPARE DEALLOCATE DECLARE UNLISTEN LOAD"),
		SQLite:   strings.Fields("ATTACH DETACH"),
	}
	// sessionPragmas are the settings that SQLite keeps for a connection, and not in the file.
	sessionPragmas = strings.Fields(`ANALYSIS_LIMIT AUTOMATIC_INDEX BUSY_TIMEOUT CACHE_SIZE CACHE_SPILL CASE_SENSITIVE_LIKE
		CELL_SIZE_CHECK CHECKPOINT_FULLFSYNC DEFER_FOREIGN_KEYS FULLFSYNC IGNORE_CHECK_CONSTRAINTS JOURNAL_SIZE_LIMIT LEGACY_ALTER_TABLE
		LOCKING_MODE MAX_PAGE_COUNT MMAP_SIZE QUERY_ONLY READ_UNCOMMITTED RECURSIVE_TRIGGERS REVERSE_UNORDERED_SELECTS SECURE_DELETE
		SYNCHRONOUS TEMP_STORE THREADS TRUSTED_SCHEMA WAL_AUTOCHECKPOINT WRITABLE_SCHEMA`)
	sessionReaders = map[Kind][]string{
		MySQL:    strings.Fields("LAST_INSERT_ID FOUND_ROWS ROW_COUNT"),
		Postgres: strings.Fields("LASTVAL CURRVAL"),
		SQLite:   strings.Fields("LAST_INSERT_ROWID CHANGES"),
	}
)

// findSessionEffect names the command or function of a statement that does nothing but change
// its session or transaction. It returns "" for any other statement.
func findSessionEffect(kind Kind, c code, traits sqltext.Traits) string {
	switch verb := traits.Verb; {
	case kind == MySQL && (verb == "SET" || verb == "SELECT") && c.hasKeyword("@") && callsUnknownFunction(c):
		return "" // the function may write
	case slices.Contains(sessionVerbs[kind], verb), verb == "SET" && isSessionAssignment(c):
		return verb
	case verb == "FLUSH" && c.hasKeyword("LOCK", "EXPORT"):
		return "FLUSH with a lock"
	case slices.Contains(sessionPragmas, getSetPragma(c)):
		return verb
	case verb == "CREATE" && isTemporaryObject(c):
		return "CREATE TEMPORARY"
	case verb == "SELECT" && c.getToken(c.findTopLevel("INTO")+1).Is("@", "TEMP", "TEMPORARY"):
		return "SELECT INTO a variable or a temporary table"
	case verb == "SELECT", verb == "VALUES", verb == "DO" && kind == MySQL:
		return findOnlyCall(kind, c, isSessionFunction)
	}
	return ""
}

// callsUnknownFunction reports whether c, in MySQL, calls a function that may write.
func callsUnknownFunction(c code) bool {
	for i := range c {
		if name := c.getName(i); c.isCall(i) && !isSessionFunction(name) && !slices.Contains(sessionReaders[MySQL], name) &&
			sqltext.MySQL.Traits("SELECT "+c[i].Text+"()").MayWrite {
			return true
		}
	}
	return false
}

// isSessionAssignment is false for those forms of MySQL's SET that outlast the session.
func isSessionAssignment(c code) bool {
	first := 1
	for c.getToken(first).Is("@") {
		first++
	}
	isUserVariable := first == 2
	return isUserVariable || c.hasKeyword("SESSION") || !c.getToken(first).Is("GLOBAL", "PERSIST", "PERSIST_ONLY", "PASSWORD", "DEFAULT", "STATEMENT")
}

func isTemporaryObject(c code) bool {
	index := 1
	for c.getToken(index).Is("OR", "REPLACE", "GLOBAL", "LOCAL") {
		index++
	}
	return c.getToken(index).Is("TEMP", "TEMPORARY")
}

func isSessionFunction(name string) bool {
	return slices.Contains([]string{"GET_LOCK", "RELEASE_LOCK", "RELEASE_ALL_LOCKS", "SET_CONFIG", "SETSEED"}, name) ||
		strings.HasPrefix(name, "PG_ADVISORY_") || strings.HasPrefix(name, "PG_TRY_ADVISORY_")
}

// findOnlyCall returns the first function that matches, if the query cannot write apart from
// such calls. In one that can, a lock or a setting applies to that write.
func findOnlyCall(kind Kind, c code, matches func(name string) bool) (function string) {
	rest := []string{"SELECT"}
	for i := 0; i < len(c); i++ {
		if !c.isCall(i) || !matches(c.getName(i)) {
			rest = append(rest, c[i].Text)
			continue
		}
		if function == "" {
			function = c[i].Unquoted()
		}
		i += 2 + c[i+2:].findTopLevel(")")
		rest = append(rest, "0")
	}
	if kind.Syntax().Traits(strings.Join(rest, " ")).MayWrite {
		return ""
	}
	return function
}

// findSessionRead names a function that returns the result of the connection's previous statement.
func findSessionRead(kind Kind, c code, traits sqltext.Traits) string {
	isReader := func(name string) bool { return slices.Contains(sessionReaders[kind], name) }
	switch {
	case traits.Verb != "SELECT" && !traits.ChangesRows():
	case kind == Postgres: // a statement that writes may call nextval itself
		return findOnlyCall(kind, c, isReader)
	default:
		for i := range c[:c.findTopLevel("RETURNING")] {
			if c.isCall(i) && isReader(c.getName(i)) && c.getToken(i+2).Is(")") {
				return c[i].Unquoted()
			}
		}
	}
	return ""
}

// isLockingRead reports whether sql is a SELECT that locks rows and cannot write.
func isLockingRead(kind Kind, sql string, traits sqltext.Traits) bool {
	if !traits.Scoped || traits.Verb != "SELECT" || traits.MayWrite {
		return false
	}
	c := parseCode(kind, sql)
	for i := range c {
		if sqltext.IsRowLockClause(c[i], c.getToken(i+1)) {
			return true
		}
	}
	return false
}

// getSetPragma returns the name of the PRAGMA that c gives an argument, or "".
func getSetPragma(c code) string {
	if argument := c.findTopLevel("=", "("); c.getToken(0).Is("PRAGMA") && argument < len(c) {
		return c.getName(argument - 1)
	}
	return ""
}

// isSingleTrigger reports whether c is SQLite's CREATE TRIGGER, with nothing after its END.
func isSingleTrigger(c code) bool {
	if !c.getToken(0).Is("CREATE") || !c[:min(3, len(c))].hasKeyword("TRIGGER") {
		return false
	}
	for i := range c {
		if c[i].Is(";") && c.getToken(i+1).Is("END") {
			return !slices.ContainsFunc(c[i+2:], func(token sqltext.Token) bool { return !token.Is(";") })
		}
	}
	return false
}
