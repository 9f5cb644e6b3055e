package pool

import (
	"context"
	"slices"
	"strings"
)

// A tableName has an empty schema for the session's database.
type tableName struct{ schema, name string }

// findNonTransactionalWrite asks the catalog whether the failed statement r may have changed a
// non-transactional table. hasNoWarning is set if the server did not warn of an incomplete
// rollback, which is conclusive for a statement that writes to a transactional table.
func (s *mysqlSession) findNonTransactionalWrite(ctx context.Context, r request, hasNoWarning bool) (bool, error) {
	c := parseCode(MySQL, r.SQL)
	var (
		// definitions are those of the views, triggers and functions through which r may write.
		definitions   []string
		addDefinition = func(v []Value) { definitions = append(definitions, v[0].String()) }
	)
	for _, table := range listTargetTables(c, r.Verb) {
		schema, args := "DATABASE()", []any{table.name}
		if table.schema != "" {
			schema, args = "?", append(args, table.schema)
		}
		var exists, isView, isTransactional bool
		err := s.queryRows(ctx, `SELECT t.engine IS NULL, e.transactions = 'YES' FROM information_schema.tables t
			LEFT JOIN information_schema.engines e ON e.engine = t.engine WHERE t.table_name = ? AND t.table_schema = `+schema,
			func(v []Value) { exists, isView, isTransactional = true, v[0].Int() == 1, v[1].Int() == 1 }, args...)
		switch {
		case err != nil, isTransactional && hasNoWarning:
			return false, err
		case !exists:
			continue
		case isView:
			err = s.queryRows(ctx, "SELECT view_definition FROM information_schema.views WHERE table_name = ? AND table_schema = "+schema, addDefinition, args...)
		case !isTransactional && (!hasNoWarning || !isSingleRowInsert(c, r.Verb)):
			return true, nil
		default:
			err = s.queryRows(ctx, "SELECT action_statement FROM information_schema.triggers WHERE event_object_table = ? AND event_object_schema = "+schema, addDefinition, args...)
		}
		if err != nil {
			return false, err
		}
	}
	if functions := listNames(c, c.isCall); len(functions) > 0 {
		sql := "SELECT routine_definition FROM information_schema.routines WHERE routine_name IN (" + joinParameters(functions) + ")"
		if err := s.queryRows(ctx, sql, addDefinition, functions...); err != nil {
			return false, err
		}
	}
	if len(definitions) == 0 {
		return false, nil
	}
	return s.hasNonTransactionalTable(ctx, append(definitions, r.SQL))
}

// hasNonTransactionalTable looks in the session's database, and in those that the texts name.
func (s *mysqlSession) hasNonTransactionalTable(ctx context.Context, texts []string) (found bool, err error) {
	schemas := []any{""}
	for _, text := range texts {
		c := parseCode(MySQL, text)
		schemas = append(schemas, listNames(c, func(i int) bool { return isIdentifier(c[i]) && c.getToken(i+1).Is(".") })...)
	}
	err = s.queryRows(ctx, `SELECT 1 FROM information_schema.tables t JOIN information_schema.engines e ON e.engine = t.engine
		WHERE e.transactions = 'NO' AND t.table_type = 'BASE TABLE' AND (t.table_schema = DATABASE() OR t.table_schema IN (`+joinParameters(schemas)+`)) LIMIT 1`,
		func([]Value) { found = true }, schemas...)
	return found, err
}

func joinParameters(args []any) string { return "?" + strings.Repeat(", ?", len(args)-1) }

// listNames returns the distinct identifiers at the indexes that match.
func listNames(c code, matches func(index int) bool) (names []any) {
	isListed := map[string]bool{}
	for i, token := range c {
		if matches(i) && !isListed[token.Text] {
			isListed[token.Text] = true
			names = append(names, token.Unquoted())
		}
	}
	return names
}

// listTargetTables returns the names in the clause that holds the tables that c changes.
// Aliases and keywords among them name no table.
func listTargetTables(c code, verb string) (tables []tableName) {
	c = c[c.findTopLevel(verb):]
	switch verb {
	case "INSERT", "REPLACE":
		c = c[:c.findTopLevel("(", "VALUES", "VALUE", "SET", "SELECT", "WITH", "TABLE", "PARTITION")]
	case "UPDATE":
		c = c[:c.findTopLevel("SET")]
	case "DELETE":
		c = c[:c.findTopLevel("WHERE", "ORDER", "LIMIT", "RETURNING")]
	case "LOAD":
		c = c[c.findTopLevel("TABLE"):]
		c = c[:min(len(c), 4)]
	default:
		return nil
	}
	for i := 1; i < len(c); i++ {
		if !isIdentifier(c[i]) || c[i].Is("INTO", "FROM", "IGNORE", "JOIN", "ON", "AS", "AND", "USING") {
			continue
		}
		table := tableName{name: c[i].Unquoted()}
		if c.getToken(i+1).Is(".") && isIdentifier(c.getToken(i+2)) {
			table, i = tableName{table.name, c[i+2].Unquoted()}, i+2
		}
		if !slices.Contains(tables, table) {
			tables = append(tables, table)
		}
	}
	return tables
}

// isSingleRowInsert reports whether c inserts one row, which any engine stores or rejects as a whole.
func isSingleRowInsert(c code, verb string) bool {
	values := c[c.findTopLevel("VALUES", "VALUE", "SET"):]
	if verb != "INSERT" || len(values) == 0 || c.hasKeyword("SELECT", "RETURNING") {
		return false
	}
	values = values[:values.findTopLevel("ON")]
	return values[0].Is("SET") || values.findTopLevel(",") == len(values)
}
