package sqltext

import "strings"

// Traits are what a statement's text shows of its effects. In doubt they assume the worst.
type Traits struct {
	// Verb is its keyword, in capitals. For WITH it is that of the main statement.
	Verb string
	// Returning says that it has that clause.
	Returning bool
	// MayWrite is false only for a query that calls no unknown function.
	MayWrite bool
	// Stateful says that it may leave something in its session.
	Stateful bool
	// Scoped reports that it only makes sense together with other statements on its connection:
	// it takes a lock or a setting for its transaction, or it reads or releases session state.
	Scoped bool
	// Several says that more follows a semicolon.
	Several bool
}

// ChangesRows reports whether the verb is INSERT, UPDATE, DELETE or one of their kin.
func (t Traits) ChangesRows() bool { return changingVerbs[t.Verb] }

// EndsTransaction reports whether the statement begins or ends a transaction.
func (t Traits) EndsTransaction() bool {
	return transactionVerbs[t.Verb] || t.Verb == "PREPARE TRANSACTION"
}

// IsQuery reports whether the verb is SELECT, SHOW, EXPLAIN or another that changes no rows by itself.
func (t Traits) IsQuery() bool { return readingVerbs[t.Verb] }

var (
	readingVerbs     = set("SELECT VALUES TABLE SHOW DESCRIBE DESC EXPLAIN")
	changingVerbs    = set("INSERT UPDATE DELETE REPLACE MERGE")
	upkeepVerbs      = set("CREATE ALTER DROP TRUNCATE RENAME ANALYZE OPTIMIZE CHECK VACUUM REINDEX REFRESH NOTIFY")
	transactionVerbs = set("BEGIN START COMMIT END ROLLBACK ABORT XA")

	statefulWords = set(`TEMPORARY TEMP PG_TEMP GET_LOCK SETSEED
		PG_ADVISORY_LOCK PG_ADVISORY_LOCK_SHARED PG_TRY_ADVISORY_LOCK PG_TRY_ADVISORY_LOCK_SHARED`)
	scopedFunctions = set(`SET_CONFIG RELEASE_LOCK RELEASE_ALL_LOCKS PG_ADVISORY_UNLOCK PG_ADVISORY_UNLOCK_SHARED PG_ADVISORY_UNLOCK_ALL
		PG_ADVISORY_XACT_LOCK PG_ADVISORY_XACT_LOCK_SHARED PG_TRY_ADVISORY_XACT_LOCK PG_TRY_ADVISORY_XACT_LOCK_SHARED
		LAST_INSERT_ID FOUND_ROWS ROW_COUNT LASTVAL CURRVAL LAST_INSERT_ROWID CHANGES`)
	// harmless words may stand before a parenthesis in a query that only reads.
	harmless = set(`SELECT FROM JOIN ON USING WHERE AND OR NOT IN EXISTS ANY ALL AS BY OVER VALUES UNION INDEX
		CASE WHEN THEN ELSE HAVING BETWEEN LIKE DISTINCT EXCEPT INTERSECT LATERAL MATERIALIZED FILTER LIMIT OFFSET ROW ARRAY
		COUNT SUM MIN MAX AVG COALESCE CAST CONCAT LENGTH LOWER UPPER NOW DATE ROUND SLEEP PG_SLEEP BENCHMARK
		IF IFNULL NULLIF GREATEST LEAST ABS FLOOR CEIL MOD RAND RANDOM MD5 SUBSTR SUBSTRING TRIM LEFT RIGHT EXTRACT
		DATE_ADD DATE_SUB DATE_FORMAT DATE_TRUNC DATETIME GROUP_CONCAT STRING_AGG ARRAY_AGG ROW_NUMBER RANK GENERATE_SERIES`)
)

func set(words string) map[string]bool {
	members := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		members[word] = true
	}
	return members
}

// Traits examines one statement.
func (s Syntax) Traits(statement string) Traits {
	var (
		traits   Traits
		depth    int
		ended    bool
		previous string // the last token, if it was a word or name
		naming   bool   // the next word is an alias or a type
		named    bool   // previous was such a word
		session  sessionScanner
	)
	for token := range s.Tokens(statement) {
		if !token.IsCode() {
			traits.Stateful = traits.Stateful || token.IsHiddenCode()
			continue
		}
		traits.Several = traits.Several || ended && token.Text != ";"
		word := ""
		switch {
		case token.Class == Word:
			word = strings.ToUpper(token.Text)
			traits.noteWord(word, previous, depth)
		case token.Class == Name:
			word = token.Text
		case token.Text == "(":
			depth++
			traits.MayWrite = traits.MayWrite || previous != "" && !named && !harmless[previous]
		case token.Text == ")":
			depth--
		case token.Text == ";":
			ended = true
		}
		session.scanToken(s, token, depth)
		previous, named, naming = word, naming, traits.precedesName(token, depth)
	}
	keepsSession := readingVerbs[traits.Verb] || changingVerbs[traits.Verb] || upkeepVerbs[traits.Verb] || session.isTransactionCommand
	traits.Stateful = traits.Stateful || session.isStateful || !keepsSession
	traits.Scoped = session.isScoped || session.isTransactionCommand
	traits.MayWrite = traits.MayWrite || !readingVerbs[traits.Verb]
	return traits
}

// precedesName reports whether a table's alias or a type comes next, so that a parenthesis after it is no call.
func (t Traits) precedesName(token Token, depth int) bool {
	return token.Is("WITH", "RECURSIVE", "AS") || token.Text == "," && depth == 0 && t.Verb == "WITH"
}

func (t *Traits) noteWord(word, previous string, depth int) {
	switch {
	case t.Verb == "", t.Verb == "WITH" && depth == 0 && (changingVerbs[word] || word == "SELECT" || word == "VALUES"):
		t.Verb = word
	case word == "TO" && t.Verb == "ROLLBACK":
		t.Verb = "ROLLBACK TO"
	case word == "TRANSACTION" && previous == "PREPARE" && t.Verb == "PREPARE":
		t.Verb = "PREPARE TRANSACTION"
	case word == "RETURNING":
		t.Returning = true
	case word == "INTO", changingVerbs[word] && previous != "FOR" && previous != "KEY":
		t.MayWrite = true
	case statefulWords[word]:
		t.Stateful = true
	}
}
