package batch

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/scheduld/scheduld/jobs/pool"
	"github.com/scheduld/scheduld/jobs/pool/sqltext"
)

// A databaseIdentity is the evidence that a read-only user can get of which database a pool reaches.
type databaseIdentity struct {
	Name string `json:"name"`
	// Instance differs between any two running servers. A restart may change it.
	Instance string `json:"instance"`
	// Lineage outlasts a restart. A physical copy of the server may share it.
	Lineage string `json:"lineage"`
	// Address is a digest of the pool's URL, without credentials or options.
	Address string `json:"address"`
	// ReplicationID is what the server's replicas list among their Upstreams.
	ReplicationID string   `json:"replication_id,omitempty"`
	Upstreams     []string `json:"upstreams,omitempty"`
}

var hostRelativeAddress = regexp.MustCompile(`^sqlite:|://(/|localhost|127\.|\[::1])`)

func readDatabaseIdentity(ctx context.Context, db *pool.Pool) (databaseIdentity, error) {
	id, err := getDialect(db).readIdentity(ctx, db)
	address := db.Identity()
	if hostRelativeAddress.MatchString(address) {
		host, _ := os.Hostname() // it cannot fail on Linux
		address += " from " + host
	}
	id.Address = hashValues(address)
	return id, err
}

func (a databaseIdentity) isSame(b databaseIdentity) bool {
	return a.Name == b.Name && (a.Instance == b.Instance || a.Lineage == b.Lineage && a.Address == b.Address)
}

// mayBeSame is also true after a failover, and for a copy of the server.
func (a databaseIdentity) mayBeSame(b databaseIdentity) bool {
	return a.hasSameRows(b) || a.Name == b.Name && (a.Lineage == b.Lineage || a.Address == b.Address)
}

// hasSameRows is true for one database and its replicas.
func (a databaseIdentity) hasSameRows(b databaseIdentity) bool {
	sharesUpstream := slices.ContainsFunc(a.Upstreams, func(id string) bool { return slices.Contains(b.Upstreams, id) })
	return a.isSame(b) || a.Name == b.Name && (a.replicatesFrom(b) || b.replicatesFrom(a) || sharesUpstream)
}

func (a databaseIdentity) replicatesFrom(b databaseIdentity) bool {
	return slices.Contains(a.Upstreams, b.ReplicationID)
}

// hashValues returns a digest, because settings may hold secrets. Digests are stored, so the encoding must not change.
func hashValues(values ...any) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", values)))
}

// HashWork returns a digest of the tables, filters and SQL. Two SQL batches are the same batch if
// they agree on it, on their databases, and on [Spec.Schedule] and [Spec.ID].
func (s Spec) HashWork(source, target pool.Kind) string {
	work := []any{normalizeStatements(target.Syntax(), s.SQL...)}
	for _, t := range s.Tables {
		work = append(work, t.Name, normalizeStatements(source.Syntax(), t.Where))
	}
	return hashValues(work...)
}

// normalizeStatements drops comments, white space and final semicolons.
func normalizeStatements(syntax sqltext.Syntax, statements ...string) (normalized []string) {
	for _, statement := range statements {
		var code []string
		for token := range syntax.Tokens(statement) {
			if token.IsCode() && !token.Is(";") {
				code = append(code, token.Text)
			}
		}
		normalized = append(normalized, strings.Join(code, " "))
	}
	return normalized
}

// hashLedgerDefinition returns the [Pass.Definition] of a pass that only the ledger records.
func (b *Batch) hashLedgerDefinition() map[string]string {
	getAddress := (*pool.Pool).Identity
	if _, shared := b.Ledger.(SharedLedger); shared {
		// Each host may reach one database by an address of its own.
		getAddress = func(p *pool.Pool) string { return p.Config().Name }
	}
	definition := b.hashTables(func(where string) any { return where })
	definition["source"] = hashValues(getAddress(b.Source))
	if b.Cell != nil {
		definition["cell"] = hashValues(b.Cell.Definition())
	} else {
		definition["cell"] = hashValues(b.SQL, getAddress(b.Target), fmt.Sprint(b.DeleteSource, b.LocalCheckpoint))
	}
	return definition
}

// hashRecordedDefinition returns the [Pass.Definition] of a pass with a [passRecord]. No address is part of it.
func (b *Batch) hashRecordedDefinition() map[string]string {
	definition := b.hashTables(func(where string) any { return normalizeStatements(b.Source.Kind().Syntax(), where) })
	definition["cell"] = hashValues(normalizeStatements(b.Target.Kind().Syntax(), b.SQL...), fmt.Sprint(b.DeleteSource))
	return definition
}

func (s Spec) hashTables(encodeFilter func(where string) any) map[string]string {
	var names, filters, keys, columns []any
	for _, t := range s.Tables {
		names = append(names, t.Name)
		filters = append(filters, encodeFilter(t.Where))
		keys = append(keys, t.Key)
		columns = append(columns, t.Columns)
	}
	return map[string]string{"tables": hashValues(names...), "where": hashValues(filters...), "key": hashValues(keys...), "columns": hashValues(columns...)}
}
