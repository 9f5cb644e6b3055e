package dbtest

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
)

// NewPgBouncer starts PgBouncer in transaction mode in front of the PostgreSQL server
// backend, for one test. Each setting is a line such as "default_pool_size = 1".
// [Server.URL] and [Server.SocketURL] of the result reach the databases of backend.
func NewPgBouncer(t testing.TB, backend *Server, settings ...string) *Server {
	t.Helper()
	s := &Server{Flavor: Postgres}
	t.Cleanup(s.Close)
	need(t, Postgres, s.startPgBouncer(backend, settings))
	return s
}

func (s *Server) startPgBouncer(backend *Server, settings []string) error {
	program, err := find("pgbouncer", "/usr/sbin/pgbouncer", "pgbouncer")
	if err != nil {
		return err
	}
	if s.Dir, err = os.MkdirTemp("", "dbtest-"); err != nil {
		return err
	}
	if s.Port, err = freePort(); err != nil {
		return err
	}
	if err := writeCertificate(s.CertFile(), s.path("key.pem")); err != nil {
		return err
	}
	if os.Geteuid() == 0 { // PgBouncer does not run as root
		if err := s.handOver("nobody"); err != nil {
			return err
		}
	}
	config := fmt.Sprintf(`[databases]
* = host=127.0.0.1 port=%d
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir = %s
auth_type = trust
auth_file = users.txt
pool_mode = transaction
%s
`, backend.Port, s.Port, s.Dir, strings.Join(settings, "\n"))
	if err := errors.Join(
		os.WriteFile(s.path("pgbouncer.ini"), []byte(config), 0o644),
		os.WriteFile(s.path("users.txt"), []byte(`"postgres" ""`+"\n"), 0o644),
	); err != nil {
		return err
	}
	s.args = []string{program, "pgbouncer.ini"}
	return s.Resume()
}
