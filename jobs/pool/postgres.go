package pool

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

// A postgresSession sends and takes values as text, which is exact for every type,
// and prepares nothing by name. A statement costs one round trip.
type postgresSession struct {
	conn *pgconn.PgConn
	// isPooled reports that a pooler such as PgBouncer is in between, so that each
	// transaction may run in a different server session, which other clients use too.
	isPooled bool
	// isStateful reports that a statement may have changed the server session.
	isStateful bool
	// skipWarnings are the latest statement's warnings about tables that it had no right to process.
	skipWarnings []string
}

// exactFloats makes the server print the shortest text that parses to the same float.
const exactFloats = "extra_float_digits = 3"

func connectPostgres(ctx context.Context, config *pgconn.Config) (_ session, err error) {
	s := &postgresSession{}
	config.OnNotice = s.recordNotice
	s.conn, err = pgconn.ConnectConfig(ctx, config)
	if told, ok := errors.AsType[*pgconn.PgError](err); ok {
		return nil, postgresFault(told, refused)
	} else if failed, ok := errors.AsType[*pgconn.ConnectError](err); ok {
		// Its own text names the user and the database, and has a line for each attempt.
		reason := failed.Unwrap().Error()
		return nil, faultError{errors.New(reason[strings.LastIndexByte(reason, '\n')+1:]), lost}
	} else if err != nil {
		return nil, err
	}
	if err := s.initSession(ctx); err != nil {
		_ = s.Close()
		return nil, err
	}
	return s, nil
}

// initSession pins the settings that decide how values print. As a startup parameter,
// DateStyle would also reset the order of day and month. Poolers track DateStyle for each
// client, but not extra_float_digits; they are recognized by the process id that they invent.
func (s *postgresSession) initSession(ctx context.Context) error {
	if err := minPostgres.checkVersion(s.conn.ParameterStatus("server_version")); err != nil {
		return err
	}
	const setUp = "SET DateStyle = ISO; SELECT pg_catalog.set_config('extra_float_digits', '3', false) WHERE pg_catalog.pg_backend_pid() = %d"
	results, err := s.conn.Exec(ctx, fmt.Sprintf(setUp, s.conn.PID())).ReadAll()
	if err != nil {
		return postgresFault(err, lost)
	}
	s.isPooled = len(results[len(results)-1].Rows) == 0
	return nil
}

func (s *postgresSession) sound(context.Context) bool {
	return !s.conn.IsClosed() && silent(s.conn.Conn())
}

func (s *postgresSession) ping(ctx context.Context) error {
	return postgresFault(s.conn.Ping(ctx), lost)
}

func (s *postgresSession) interrupt(ctx context.Context) error { return s.conn.CancelRequest(ctx) }

// Close does not wait for an unresponsive server.
func (s *postgresSession) Close() error {
	const closeTimeout = 200 * time.Millisecond
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	err := s.conn.Close(ctx)
	_ = s.conn.Conn().Close() // after an I/O error, the driver would drain it for 15 s
	select {
	case <-s.conn.CleanupDone():
	case <-ctx.Done():
	}
	return err
}

func (s *postgresSession) begin(ctx context.Context, options TxOptions) error {
	sql := "BEGIN"
	if options.LockWait > 0 {
		sql = fmt.Sprintf("BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = %d; SET LOCAL idle_in_transaction_session_timeout = %d",
			max(1, options.LockWait.Milliseconds()), idleLimit(ctx).Milliseconds())
	}
	if s.isPooled {
		sql += "; SET LOCAL " + exactFloats
	}
	// This holds even if the program dies, or its request to stop does not arrive.
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < 24*time.Hour {
		sql += fmt.Sprintf("; SET LOCAL statement_timeout = %d", (max(0, time.Until(deadline)) + stopGrace).Milliseconds())
	}
	return postgresFault(s.conn.Exec(ctx, sql).Close(), lost)
}

func (s *postgresSession) run(ctx context.Context, r request) (result Result, err error) {
	values, err := postgresArgs(r.Args)
	if err != nil {
		return Result{}, err
	}
	s.isStateful, s.skipWarnings = s.isStateful || r.Stateful, nil
	endsTransaction := !r.inTx || r.Verb == ownVerb
	if s.isStateful && endsTransaction || s.isPooled && !r.inTx {
		result, err = s.runPipelined(ctx, r, values)
	} else {
		result, err = s.readResult(s.conn.ExecParams(ctx, r.SQL, values, nil, nil, nil), r.each)
	}
	if err != nil {
		return Result{}, postgresFault(err, lost)
	}
	return result, s.checkSkippedTables(r)
}

// runPipelined sends r, which ends its transaction, in one round trip with the statements
// that make it safe behind a pooler.
func (s *postgresSession) runPipelined(ctx context.Context, r request, values [][]byte) (Result, error) {
	pipeline := s.conn.StartPipeline(ctx)
	defer pipeline.Close()
	send := func(sql string) { pipeline.SendQueryParams(sql, nil, nil, nil, nil) }
	precedingResults := 0
	switch {
	case !s.isPooled || r.inTx:
	case r.Stateful: // a procedure can commit only if it starts its transaction
		send("SET " + exactFloats)
		pipeline.SendPipelineSync()
		precedingResults = 2
	case r.IsQuery() || r.ChangesRows():
		send("SELECT pg_catalog.set_config('extra_float_digits', '3', true)")
		precedingResults = 1
	}
	pipeline.SendQueryParams(r.SQL, values, nil, nil, nil)
	if s.isStateful {
		// The connection is retired. A pooler discards the server session, with its settings
		// and locks, only if the client disconnects inside a transaction.
		pipeline.SendPipelineSync()
		send("BEGIN")
	}
	if err := pipeline.Sync(); err != nil {
		return Result{}, err
	}
	for range precedingResults {
		if _, err := pipeline.GetResults(); err != nil {
			return Result{}, err
		}
	}
	reader, err := pipeline.GetResults()
	if err != nil {
		return Result{}, err
	}
	result, err := s.readResult(reader.(*pgconn.ResultReader), r.each)
	if err == nil {
		_, err = pipeline.GetResults() // the implicit commit, which checks deferred constraints
	}
	return result, err
}

func (s *postgresSession) readResult(reader *pgconn.ResultReader, each RowFunc) (Result, error) {
	fields := reader.FieldDescriptions()
	row := Row{Columns: make([]string, len(fields)), Values: make([]Value, len(fields))}
	for i, field := range fields {
		row.Columns[i] = field.Name
	}
	for reader.NextRow() {
		for i, text := range reader.Values() {
			row.Values[i] = postgresValue(fields[i].DataTypeOID, text)
		}
		if each(row) != nil {
			_ = s.conn.Conn().Close() // or closing the reader would read all rows
			break
		}
	}
	tag, err := reader.Close()
	if err != nil || len(fields) > 0 {
		return Result{}, err
	}
	return Result{Affected: tag.RowsAffected()}, nil
}

// explainPartialWrite covers the statements that commit by themselves. All others are atomic.
func (s *postgresSession) explainPartialWrite(_ context.Context, r request, cause error) string {
	serverErr, ok := errors.AsType[*pgconn.PgError](cause)
	if !ok || serverErr.Position > 0 && serverErr.Where == "" { // a position in the statement's own text: it was not executed
		return ""
	}
	switch r.Verb {
	case "CALL":
		return reasonStoredCode
	case "DO":
		if text := strings.ToUpper(r.SQL); strings.Contains(text, "COMMIT") || strings.Contains(text, "CALL") {
			return reasonStoredCode
		}
	case "CREATE", "ALTER", "DROP":
		if parseCode(Postgres, r.SQL).hasKeyword("CONCURRENTLY") {
			return "CONCURRENTLY commits in several steps"
		}
	}
	return ""
}

func postgresArgs(args []any) (values [][]byte, err error) {
	const maxArgs = 1<<16 - 1
	if len(args) > maxArgs {
		return nil, fmt.Errorf("%d arguments are more than the %d that PostgreSQL takes", len(args), maxArgs)
	}
	values = make([][]byte, len(args))
	space := make([]byte, 0, 16*len(args))
	for i, arg := range args {
		if arg, err = plainArg(i, arg); err != nil {
			return nil, err
		}
		switch arg := arg.(type) {
		case nil:
		case []byte:
			values[i] = hex.AppendEncode([]byte(`\x`), arg)
		default:
			start := len(space)
			space = formatValue(space, arg).Bytes
			values[i] = space[start:]
		}
	}
	return values, nil
}

func postgresValue(oid uint32, text []byte) Value {
	if text == nil {
		return Value{}
	}
	switch oid {
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.OIDOID:
		return Value{Integer, text}
	case pgtype.Float4OID, pgtype.Float8OID:
		return Value{Float, text}
	case pgtype.BoolOID:
		return Value{Bool, text}
	case pgtype.ByteaOID:
		return Value{Binary, decodeBytea(text)}
	}
	return Value{Text, text}
}

// decodeBytea reads both settings of bytea_output. The server's text is well-formed.
func decodeBytea(text []byte) []byte {
	if digits, ok := bytes.CutPrefix(text, []byte(`\x`)); ok {
		decoded, _ := hex.AppendDecode(nil, digits)
		return decoded
	}
	var decoded []byte
	for len(text) > 0 {
		switch {
		case text[0] != '\\':
			decoded, text = append(decoded, text[0]), text[1:]
		case text[1] == '\\':
			decoded, text = append(decoded, '\\'), text[2:]
		default:
			octet, _ := strconv.ParseUint(string(text[1:4]), 8, 8)
			decoded, text = append(decoded, byte(octet)), text[4:]
		}
	}
	return decoded
}

// postgresFault takes an error that ends the session to mean fatal.
func postgresFault(err error, fatal fault) error {
	told, ok := errors.AsType[*pgconn.PgError](err)
	switch {
	case err == nil:
		return nil
	case !ok:
		return faultError{err, lost}
	case told.Hint != "":
		err = fmt.Errorf("%w: %s", err, strings.TrimSuffix(told.Hint, "."))
	}
	switch told.Code {
	case "40001", "40P01", "55P03": // serialization, deadlock, lock timeout
		return faultError{err, conflict}
	case "23505":
		return faultError{err, duplicate}
	case "25006":
		return faultError{err, readOnly}
	case "53300", "57P03": // too many connections, starting or stopping
		return faultError{err, busy}
	case "57P01", "57P02": // shutdown, crash
		return faultError{err, lost}
	}
	if told.SeverityUnlocalized == "FATAL" || told.SeverityUnlocalized == "PANIC" {
		return faultError{err, fatal}
	}
	switch told.Code[:min(2, len(told.Code))] {
	case "21", "22", "23", "27", "44", "54": // cardinality, data, constraint, trigger, check option, value too large
		return faultError{err, invalidData}
	}
	if told.Routine == "exec_stmt_raise" || strings.HasPrefix(told.Code, "P0") { // RAISE may use any SQLSTATE
		return faultError{err, invalidData}
	}
	return err
}
