package pool

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"modernc.org/sqlite"

	"github.com/scheduld/scheduld/jobs/pool/sqltext"
)

// withoutTimes hides the declared types of a statement's result if it has times, with a unary
// plus. The driver would parse those, and so lose the text that the database holds and compares.
// columns is nil if sql is unchanged.
func (s *sqliteSession) withoutTimes(r request) (sql string, columns []string) {
	isQuery := r.Verb == "SELECT" || r.Verb == "VALUES"
	if !isQuery && !r.ChangesRows() {
		return r.SQL, nil
	}
	infos, err := s.driverConn.(interface {
		ColumnInfo(string) ([]sqlite.ColumnInfo, error)
	}).ColumnInfo(r.SQL)
	if err != nil || !slices.ContainsFunc(infos, isTimeColumn) {
		return r.SQL, nil
	}
	for _, info := range infos {
		columns = append(columns, info.Name)
	}
	if isQuery {
		return wrapQuery(r.SQL, len(columns)), columns
	}
	return rewriteReturning(r.SQL, infos), columns
}

func isTimeColumn(c sqlite.ColumnInfo) bool {
	return slices.Contains([]string{"DATE", "DATETIME", "TIMESTAMP"}, strings.ToUpper(c.DeclType))
}

func wrapQuery(sql string, columnCount int) string {
	aliases := make([]string, columnCount)
	for i := range aliases {
		aliases[i] = "c" + strconv.Itoa(i)
	}
	var inner strings.Builder
	for token := range sqltext.SQLite.Tokens(sql) {
		if !token.Is(";") {
			inner.WriteString(token.Text)
		}
	}
	return fmt.Sprintf("WITH scheduld_query(%s) AS (%s\n) SELECT +%s FROM scheduld_query",
		strings.Join(aliases, ","), inner.String(), strings.Join(aliases, ",+"))
}

// rewriteReturning prefixes the time columns of a RETURNING clause, and spells out each *.
func rewriteReturning(sql string, infos []sqlite.ColumnInfo) string {
	c := parseCode(SQLite, sql)
	var (
		itemStarts []int // indexes in c
		starCount  int
	)
	for i := c.findTopLevel("RETURNING"); i+1 < len(c); i += 1 + c[i+1:].findTopLevel(",") {
		itemStarts = append(itemStarts, i+1)
		if c[i+1].Is("*") {
			starCount++
		}
	}
	starWidth := (len(infos) - len(itemStarts) + starCount) / max(starCount, 1)
	var text strings.Builder
	index := -1
	for token := range sqltext.SQLite.Tokens(sql) {
		if token.IsCode() {
			index++
		}
		if len(itemStarts) == 0 || len(infos) == 0 || itemStarts[0] != index {
			text.WriteString(token.Text)
			continue
		}
		width := 1
		if token.Is("*") {
			width = starWidth
			names := make([]string, width)
			for i, info := range infos[:width] {
				names[i] = sqltext.SQLite.Quote(info.Name)
			}
			token.Text = "+" + strings.Join(names, ",+")
		} else if isTimeColumn(infos[0]) {
			token.Text = "+" + token.Text
		}
		text.WriteString(token.Text)
		itemStarts, infos = itemStarts[1:], infos[width:]
	}
	return text.String()
}
