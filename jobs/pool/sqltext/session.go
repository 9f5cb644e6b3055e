package sqltext

import "strings"

// A sessionScanner finds the constructs of a statement that involve its session or its
// transaction, and that take more than one token to recognize.
type sessionScanner struct {
	isStateful, isScoped bool
	// isTransactionCommand reports a command whose effect ends with the transaction, such as SET LOCAL.
	isTransactionCommand bool

	tokenCount            int
	previous, penultimate Token
	// setConfigDepth is the parenthesis depth of the arguments of set_config, or 0 outside of them.
	setConfigDepth int
}

// scanToken takes each code token, and the parenthesis depth after it.
func (s *sessionScanner) scanToken(syntax Syntax, token Token, depth int) {
	switch s.tokenCount++; {
	case s.tokenCount == 1:
		s.isTransactionCommand = token.Is("SAVEPOINT", "RELEASE") || syntax == Postgres && token.Is("LOCK")
	case s.tokenCount == 2 && syntax == Postgres && s.previous.Is("SET"):
		s.isTransactionCommand = token.Is("LOCAL", "CONSTRAINTS", "TRANSACTION")
	case s.previous.Text == "@" && syntax == MySQL:
		// @name is a user variable. @@name only reads a system variable.
		s.isStateful = s.isStateful || token.Text != "@" && s.penultimate.Text != "@"
	case token.Text == "(" && (s.previous.Class == Word || s.previous.Class == Name):
		s.scanCall(strings.ToUpper(s.previous.Unquoted()), depth)
	case depth < s.setConfigDepth:
		isLocal := s.previous.Is("TRUE") && s.penultimate.Is(",")
		s.isStateful, s.setConfigDepth = s.isStateful || !isLocal, 0
	case token.Class == Word && IsRowLockClause(s.previous, token):
		s.isScoped = true
	}
	s.previous, s.penultimate = token, s.previous
}

func (s *sessionScanner) scanCall(function string, depth int) {
	s.isScoped = s.isScoped || scopedFunctions[function]
	s.isStateful = s.isStateful || statefulWords[function]
	if function == "SET_CONFIG" {
		s.isStateful = s.isStateful || s.setConfigDepth > 0
		s.setConfigDepth = depth
	}
}

// IsRowLockClause reports whether two consecutive code tokens start FOR UPDATE or a similar clause.
func IsRowLockClause(first, second Token) bool {
	return first.Is("FOR") && second.Is("UPDATE", "SHARE", "NO", "KEY") || first.Is("LOCK") && second.Is("IN")
}
