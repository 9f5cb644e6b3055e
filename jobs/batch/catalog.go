package batch

import (
	"context"
	"fmt"
	"strings"

	"github.com/scheduld/scheduld/jobs/pool"
)

// A catalog is what a database says about one table.
type catalog struct {
	columns []column
	indexes []index
	// inherited says that it shows the rows of other tables, which its indexes do not cover.
	inherited bool
}

type column struct {
	name, typeName string
	// declaration is the type with its length, precision and collation.
	declaration string
	class       valueClass
	nullable    bool
	generated   bool
	// invisible means that an INSERT with no column list skips it.
	invisible bool
	// numbered says that it is a MySQL AUTO_INCREMENT column.
	numbered bool
	// charset is that of a MySQL column that holds text.
	charset string
	// unfit says why it cannot be part of a key, if it cannot.
	unfit string
	// readAs and compareAs wrap its name and its values, in place of each "?".
	readAs, compareAs string
	// auxiliaryAs is like readAs, for a second value that a copy needs: the Unix time of an
	// instant, or whether text in a legacy character set converts to Unicode without loss.
	auxiliaryAs string
}

// A valueClass groups the column types, of all products, whose values convert and compare alike.
type valueClass int

const (
	classUnknown valueClass = iota // the target column of an arbitrary statement
	classOther
	classNumber // integers and decimals
	classFloat32
	classFloat64
	classBool
	classBit
	classText
	classPaddedText // CHAR(n), whose trailing spaces are insignificant
	classBinary
	classLocalTime // dates and times with no zone
	classInstant
)

// A classTable maps type names to their classes.
type classTable map[string]valueClass

func newClassTable(typeNames map[valueClass]string) classTable {
	classes := classTable{}
	for class, names := range typeNames {
		for name := range strings.FieldsSeq(names) {
			classes[name] = class
		}
	}
	return classes
}

func (t classTable) getClass(typeName string) valueClass { return max(t[typeName], classOther) }

// An index lists "" for a column by which it does not sort: a prefix, an expression or a hash.
type index struct {
	name            string
	primary, unique bool
	columns         []string
}

func (c *catalog) addIndexColumn(ix index, name string) {
	if n := len(c.indexes); n == 0 || c.indexes[n-1].name != ix.name {
		c.indexes = append(c.indexes, ix)
	}
	last := &c.indexes[len(c.indexes)-1]
	last.columns = append(last.columns, name)
}

func readCatalog(ctx context.Context, db *pool.Pool, table string) (c catalog, err error) {
	if c.columns, err = getDialect(db).readColumns(ctx, db, table); err != nil {
		return c, err
	}
	err = getDialect(db).readKeyConstraints(ctx, db, table, &c)
	return c, err
}

func unfitType(typeName string) string {
	return fmt.Sprintf("is of type %s, whose values do not sort and compare exactly", strings.ToUpper(typeName))
}
