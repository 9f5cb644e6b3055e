package pool

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"
)

type mysqlSession struct {
	driverConn
	config *mysql.Config
	files  tlsFiles

	id, server string
	isMariaDB  bool
	// maxWarnings is max_error_count, beyond which SHOW WARNINGS is incomplete.
	maxWarnings int64
	// logsStatements rules out READ COMMITTED.
	logsStatements bool
	// escapable says that the driver may write arguments into the text, which saves a
	// round trip. In some character sets, and after SET NAMES, that is not safe.
	escapable bool
	// The timeouts of a background transaction stay set until other work needs the defaults.
	defaultTimeouts mysqlTimeouts
	timeouts        mysqlTimeouts
	// isBackground reports whether the latest transaction had [TxOptions.LockWait].
	isBackground bool
	// wasSent reports whether the latest statement was sent for execution.
	wasSent bool
	// sentCounts counts the pool's own transaction statements, by the name of their status variable.
	sentCounts map[string]int64
	floats     floatCache
}

// mysqlTimeouts are in seconds.
type mysqlTimeouts struct{ rowLockWait, tableLockWait, idle int64 }

func (s *mysqlSession) open(ctx context.Context) (err error) {
	config := s.config.Clone()
	if config.TLS, err = s.files.addTo(config.TLS); err != nil {
		return err
	}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return err
	}
	conn, err := connector.Connect(ctx)
	if err != nil {
		return s.classifyError(explainTLSError(err))
	}
	s.driverConn, s.sentCounts = conn.(driverConn), map[string]int64{}
	if err = s.initSession(ctx); err != nil {
		_ = s.Close()
	}
	return err
}

func (s *mysqlSession) initSession(ctx context.Context) error {
	// ProxySQL returns the id that its KILL QUERY expects only for exactly this text.
	if err := s.queryRows(ctx, "SELECT CONNECTION_ID()", func(v []Value) { s.id = v[0].String() }); err != nil {
		return err
	}
	const facts = `SELECT VERSION(), CONCAT_WS(' ', @@hostname, @@port, @@server_id), @@log_bin AND @@binlog_format = 'STATEMENT',
		@@character_set_client, @@innodb_lock_wait_timeout, @@lock_wait_timeout, @@wait_timeout, @@max_error_count, @@autocommit`
	var (
		version    string
		autocommit bool
	)
	err := s.queryRows(ctx, facts, func(v []Value) {
		version, s.server, s.logsStatements = v[0].String(), v[1].String(), v[2].Int() == 1
		s.escapable = strings.HasPrefix(v[3].String(), "utf8")
		s.defaultTimeouts = mysqlTimeouts{v[4].Int(), v[5].Int(), v[6].Int()}
		s.timeouts, s.maxWarnings, autocommit = s.defaultTimeouts, v[7].Int(), v[8].Int() == 1
	})
	if err != nil {
		return err
	}
	minimum := minMySQL
	if s.isMariaDB = strings.Contains(version, "MariaDB"); s.isMariaDB {
		minimum = minMariaDB
	}
	if err := minimum.checkVersion(version); err != nil || autocommit {
		return err
	}
	return s.exec(ctx, "SET autocommit = 1")
}

// queryRows runs one of the pool's own queries. It leaves the session's timeouts as they are.
func (s *mysqlSession) queryRows(ctx context.Context, sql string, each func([]Value), args ...any) error {
	_, err := s.run(ctx, request{Statement: Statement{sql, args}, inTx: true, each: func(row Row) error {
		each(row.Values)
		return nil
	}})
	return err
}

func (s *mysqlSession) sound(ctx context.Context) bool { return s.ResetSession(ctx) == nil }
func (s *mysqlSession) ping(ctx context.Context) error { return s.classifyError(s.Ping(ctx)) }

func (s *mysqlSession) exec(ctx context.Context, sql string) error {
	_, err := s.ExecContext(ctx, sql, nil)
	return s.classifyError(err)
}

func (s *mysqlSession) setTimeouts(ctx context.Context, t mysqlTimeouts) error {
	if t == s.timeouts {
		return nil
	}
	err := s.exec(ctx, fmt.Sprintf("SET innodb_lock_wait_timeout = %d, lock_wait_timeout = %d, wait_timeout = %d", t.rowLockWait, t.tableLockWait, t.idle))
	if err != nil {
		return faultError{err, busy} // the statement that follows was not sent
	}
	s.timeouts = t
	return nil
}

func (s *mysqlSession) begin(ctx context.Context, options TxOptions) error {
	timeouts := s.defaultTimeouts
	if s.isBackground = options.LockWait > 0; s.isBackground {
		lockWait := int64(math.Ceil(options.LockWait.Seconds()))
		timeouts = mysqlTimeouts{lockWait, lockWait, int64(math.Ceil(idleLimit(ctx).Seconds()))}
	}
	if err := s.setTimeouts(ctx, timeouts); err != nil {
		return err
	}
	if options.LockWait > 0 && !s.logsStatements {
		if err := s.exec(ctx, "SET TRANSACTION ISOLATION LEVEL READ COMMITTED"); err != nil {
			return err
		}
	}
	s.sentCounts["Com_begin"]++
	return s.exec(ctx, "START TRANSACTION")
}

func (s *mysqlSession) run(ctx context.Context, r request) (Result, error) {
	s.wasSent = false
	s.escapable = s.escapable && !r.Stateful
	r.Statement = r.spelledOut(s.escapable)
	args, err := namedArgs(r.Args)
	if err != nil {
		return Result{}, err
	}
	if r.Verb == ownVerb {
		s.sentCounts["Com_"+strings.ToLower(r.SQL)]++
	} else if !r.inTx {
		if err := s.setTimeouts(ctx, s.defaultTimeouts); err != nil {
			return Result{}, err
		}
	}
	result, err := Result{}, driver.ErrSkip
	if (len(args) == 0 || s.escapable) && !s.needsBinaryProtocol(r) {
		result, err = s.send(ctx, directly{s.driverConn, r.SQL}, args, r)
	}
	if errors.Is(err, driver.ErrSkip) {
		result, err = s.sendPrepared(ctx, args, r)
	}
	if err == nil && !r.inTx && runsStoredCode(r) {
		return result, s.checkNoOpenTransaction(ctx)
	}
	return result, s.classifyError(err)
}

func (s *mysqlSession) sendPrepared(ctx context.Context, args []driver.NamedValue, r request) (Result, error) {
	s.wasSent = false
	prepared, err := s.PrepareContext(ctx, r.SQL)
	if err != nil {
		return Result{}, err
	}
	defer prepared.Close()
	if prepared.NumInput() != len(args) {
		return Result{}, faultError{fmt.Errorf("the statement has %d parameters, but %d arguments", prepared.NumInput(), len(args)), refused}
	}
	return s.send(ctx, prepared.(sender), args, r)
}

// send returns [driver.ErrSkip] if r has to be sent as a prepared statement.
func (s *mysqlSession) send(ctx context.Context, via sender, args []driver.NamedValue, r request) (Result, error) {
	s.wasSent = true
	if r.ChangesRows() && !r.Returning || r.Verb == "LOAD" {
		return execute(ctx, via, args)
	}
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	rows, err := via.QueryContext(ctx, args)
	if err != nil {
		return Result{}, err
	}
	defer rows.Close()
	typed := rows.(driver.RowsColumnTypeDatabaseTypeName)
	bytesAre := func(column int) Type { return mysqlType(typed.ColumnTypeDatabaseTypeName(column)) }
	var report maintenanceReport
	for {
		columns := rows.Columns()
		if err := s.checkFloatColumns(r, via, typed, len(columns)); err != nil {
			return Result{}, err
		}
		if err := readRows(rows, columns, bytesAre, report.observeRows(r, columns)); err != nil {
			if _, told := errors.AsType[*mysql.MySQLError](err); !told {
				hangUp() // or closing the rows would read them all
			}
			return Result{}, err
		}
		// A procedure can give several sets, and fail after any of them.
		if err := rows.(driver.RowsNextResultSet).NextResultSet(); errors.Is(err, io.EOF) {
			return Result{}, report.getError()
		} else if err != nil {
			return Result{}, err
		}
	}
}

func mysqlType(name string) Type {
	switch {
	case name == "UNSIGNED BIGINT":
		return Integer
	case strings.HasSuffix(name, "BLOB"), slices.Contains([]string{"BINARY", "VARBINARY", "BIT", "GEOMETRY", "VECTOR"}, name):
		return Binary
	}
	return Text
}

// withSecondSession calls use with a new connection to the same address.
func (s *mysqlSession) withSecondSession(ctx context.Context, use func(*mysqlSession) error) error {
	other := &mysqlSession{config: s.config, files: s.files}
	if err := other.open(ctx); err != nil {
		return err
	}
	defer other.Close()
	return use(other)
}

func (s *mysqlSession) interrupt(ctx context.Context) error {
	return s.withSecondSession(ctx, func(other *mysqlSession) error {
		if other.server != s.server {
			return errors.New("the address leads to another server now, where the id is someone else's")
		}
		return other.exec(ctx, "KILL QUERY "+s.id)
	})
}

// getErrorNumber returns the number of the server's error in err, or 0.
func getErrorNumber(err error) uint16 {
	if serverErr, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return serverErr.Number
	}
	return 0
}

func (s *mysqlSession) classifyError(err error) error {
	told, ok := errors.AsType[*mysql.MySQLError](err)
	_, isClassified := errors.AsType[faultError](err)
	switch {
	case err == nil || isClassified:
		return err
	case errors.Is(err, mysql.ErrPktTooLarge):
		s.wasSent = false
		return errors.New("the statement is larger than the server's max_allowed_packet")
	case !ok:
		return faultError{err, lost}
	case told.Number == 4031 && !s.isMariaDB: // idle timeout; in MariaDB, a missing trigger
		return faultError{err, lost}
	}
	switch told.Number {
	case 1205, 1213, 1020, 3572: // lock wait timeout, deadlock, row changed, NOWAIT
		return faultError{err, conflict}
	case 1062:
		return faultError{err, duplicate}
	case 1290, 1792, 1836:
		if told.Number != 1290 || strings.Contains(told.Message, "read") { // 1290 names any option
			return faultError{err, readOnly}
		}
	case 1040, 1203, 1047: // too many connections, cluster node not ready
		return faultError{err, busy}
	case 1053, 1152, 1158, 1159, 1160, 1161, 1180, 1927: // shutdown, network, failed COMMIT, killed
		return faultError{err, lost}
	case 1118, 1364, 1366, 1411, 1416, 1644, 3819, // data errors whose SQLSTATE is generic
		1267, 1270, 1271, 3854, 3988: // text that a column's character set lacks, in a comparison
		return faultError{err, invalidData}
	}
	switch string(told.SQLState[:2]) {
	case "01", "21", "22", "23", "44", "45": // truncation, cardinality, data, constraint, check option, SIGNAL
		return faultError{err, invalidData}
	}
	return err
}
