// Package dbtest starts throw-away database servers for tests and benchmarks. Each
// lives in a temporary folder, listens on loopback and on a Unix socket, offers TLS,
// and dies with the program that started it.
package dbtest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/scheduld/scheduld/jobs/pool"
)

// A Flavor is a database product.
type Flavor string

// The values of [Flavor].
const (
	MariaDB  Flavor = "mariadb"
	MySQL    Flavor = "mysql"
	Postgres Flavor = "postgres"
	SQLite   Flavor = "sqlite"
	Redis    Flavor = "redis"
)

// ErrNotInstalled is returned by [Start], with how to get the server.
var ErrNotInstalled = errors.New("not installed")

const startTimeout = 2 * time.Minute

// A Server is a running database server. For SQLite it is only a folder.
type Server struct {
	Flavor Flavor
	// Dir holds its data, socket and log.
	Dir string
	// Port is on 127.0.0.1.
	Port int

	tlsPort   int // Redis needs one of its own
	args      []string
	user      *syscall.Credential
	process   *os.Process
	exited    chan struct{}
	databases atomic.Int64
}

// Start starts an empty server, with its product's default durability and these further arguments.
func Start(flavor Flavor, args ...string) (*Server, error) { return start(flavor, args, nil) }

// start makes a replica of primary, unless that is nil.
func start(flavor Flavor, args []string, primary *Server) (s *Server, err error) {
	s = &Server{Flavor: flavor}
	// A test's own folder can be too long for a socket's path, and is closed to other users.
	if s.Dir, err = os.MkdirTemp("", "dbtest-"); err != nil || flavor == SQLite {
		return s, err
	}
	if err = s.setUp(primary); err == nil {
		s.args = append(s.args, args...)
		err = s.Resume()
	}
	if err != nil {
		s.Close()
		return nil, fmt.Errorf("%s: %w", flavor, err)
	}
	return s, nil
}

func (s *Server) setUp(primary *Server) (err error) {
	if s.Port, err = freePort(); err != nil {
		return err
	}
	if err := writeCertificate(s.CertFile(), s.path("key.pem")); err != nil {
		return err
	}
	switch s.Flavor {
	case Postgres:
		return s.setUpPostgres(primary)
	case Redis:
		return s.setUpRedis()
	default:
		return s.setUpMySQL()
	}
}

func freePort() (int, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port, nil
}

func (s *Server) path(name string) string { return filepath.Join(s.Dir, name) }

func (s *Server) command(args ...string) *exec.Cmd {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.SysProcAttr = s.Dir, &syscall.SysProcAttr{Credential: s.user, Pdeathsig: syscall.SIGKILL}
	return cmd
}

func (s *Server) runTool(args ...string) error {
	if output, err := s.command(args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", args[0], err, output)
	}
	return nil
}

// Resume starts the server after [Server.Stop], and waits until it answers.
func (s *Server) Resume() error {
	if s.Flavor == SQLite {
		return nil
	}
	log, err := os.OpenFile(s.path("log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := s.command(s.args...)
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	s.process, s.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait() // the log says more
		close(exited)
	}()
	for deadline := time.After(startTimeout); ; {
		if err = s.Exec(); err == nil {
			return nil
		}
		select {
		case <-time.After(20 * time.Millisecond):
			continue
		case <-exited:
		case <-deadline:
		}
		output, _ := os.ReadFile(log.Name())
		return fmt.Errorf("did not start: %w\n%s", err, output)
	}
}

// Stop ends the server as a crash would.
func (s *Server) Stop() {
	if s.process == nil {
		return
	}
	signal := syscall.SIGKILL
	if s.Flavor == Postgres {
		signal = syscall.SIGQUIT // takes its children along, and skips the checkpoint
	}
	_ = s.process.Signal(signal) // it may be gone
	<-s.exited
	s.process = nil
}

// Restart crashes the server, and waits until it is back on the same port.
func (s *Server) Restart() error {
	s.Stop()
	return s.Resume()
}

// Close stops the server and removes its folder.
func (s *Server) Close() {
	s.Stop()
	_ = os.RemoveAll(s.Dir)
}

// Exec connects as the administrator, and runs SQL statements.
func (s *Server) Exec(statements ...string) error {
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	p, err := pool.Open(pool.Config{Name: "dbtest", URL: s.SocketURL("")})
	if err != nil {
		return err
	}
	defer p.Close()
	for _, sql := range statements {
		if _, err := p.Query(ctx, pool.Statement{SQL: sql}, nil); err != nil {
			return fmt.Errorf("%s: %w", sql, err)
		}
	}
	return p.Ping(ctx)
}

// NewDatabase creates an empty database, and returns its name.
func (s *Server) NewDatabase() (string, error) {
	number := strconv.FormatInt(s.databases.Add(1), 10)
	switch s.Flavor {
	case Redis:
		return number, nil
	case SQLite:
		return "db" + number, nil
	default:
		return "db" + number, s.Exec("CREATE DATABASE db" + number)
	}
}

// Addr returns the server's address on loopback.
func (s *Server) Addr() string { return "127.0.0.1:" + strconv.Itoa(s.Port) }

// CertFile is the server's certificate, which is its own authority.
func (s *Server) CertFile() string { return s.path("cert.pem") }

// URL reaches a database over loopback, in the clear, as the administrator.
func (s *Server) URL(database string) string {
	return s.url(s.Addr(), database, map[Flavor]string{Postgres: "sslmode=disable"}[s.Flavor])
}

// Socket is the path of the server's Unix socket.
func (s *Server) Socket() string {
	if s.Flavor == Postgres {
		return s.path(".s.PGSQL." + strconv.Itoa(s.Port))
	}
	return s.path("socket")
}

// SocketURL is like [Server.URL], over the Unix socket.
func (s *Server) SocketURL(database string) string {
	if s.Flavor == Postgres {
		return s.url("", database, fmt.Sprintf("host=%s&port=%d", s.Dir, s.Port))
	}
	return s.url("", database, "socket="+s.Socket())
}

// TLSURL is like [Server.URL], over TLS with the authority in that file.
func (s *Server) TLSURL(database, authority string) string {
	switch s.Flavor {
	case Postgres:
		return s.url(s.Addr(), database, "sslmode=verify-full&sslrootcert="+authority)
	case Redis:
		return fmt.Sprintf("rediss://127.0.0.1:%d/%s?tls_ca=%s", s.tlsPort, database, authority)
	default:
		return s.url(s.Addr(), database, "tls_ca="+authority)
	}
}

func (s *Server) url(host, database, options string) string {
	if s.Flavor == SQLite {
		return "sqlite:" + s.path(database+".db")
	}
	if options != "" {
		options = "?" + options
	}
	start := map[Flavor]string{MariaDB: "mysql://root@", MySQL: "mysql://root@", Postgres: "postgres://postgres@", Redis: "redis://"}[s.Flavor]
	return start + host + "/" + database + options
}
