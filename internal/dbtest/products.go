package dbtest

import (
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
)

// find returns the last match of the pattern, or else the program on the PATH.
func find(name, pattern, debianPackage string) (string, error) {
	if matches, _ := filepath.Glob(pattern); len(matches) > 0 {
		return matches[len(matches)-1], nil
	}
	if path, err := exec.LookPath(name); err == nil {
		return path, nil
	}
	return "", fmt.Errorf("%w: run apt-get install %s", ErrNotInstalled, debianPackage)
}

func (s *Server) setUpMySQL() (err error) {
	common := []string{"--no-defaults", "--datadir=" + s.path("data"), "--tmpdir=" + s.Dir}
	if os.Geteuid() == 0 {
		common = append(common, "--user=root")
	}
	program := os.Getenv("SCHEDULD_TEST_MYSQLD")
	var install, own []string
	switch {
	case s.Flavor == MariaDB:
		if program, err = find("mariadbd", "/usr/sbin/mariadbd", "mariadb-server"); err != nil {
			return err
		}
		install = slices.Concat([]string{"mariadb-install-db"}, common, []string{"--auth-root-authentication-method=normal", "--skip-test-db"})
		own = []string{"--character-set-server=utf8mb4"}
	case program == "":
		return fmt.Errorf("%w: set SCHEDULD_TEST_MYSQLD to the mysqld of Oracle's MySQL", ErrNotInstalled)
	default:
		install = slices.Concat([]string{program}, common, []string{"--initialize-insecure"})
		own = []string{"--mysqlx=OFF", "--performance-schema=OFF"}
	}
	port := strconv.Itoa(s.Port)
	s.args = slices.Concat([]string{program}, common, own, []string{
		"--bind-address=127.0.0.1", "--port=" + port, "--server-id=" + port, "--socket=" + s.Socket(),
		"--ssl-cert=" + s.CertFile(), "--ssl-key=" + s.path("key.pem"),
	})
	return s.runTool(install...)
}

func findPostgres() (string, error) {
	if program := os.Getenv("SCHEDULD_TEST_POSTGRES"); program != "" {
		return program, nil
	}
	return find("postgres", "/usr/lib/postgresql/*/bin/postgres", "postgresql")
}

func (s *Server) setUpPostgres(primary *Server) error {
	program, err := findPostgres()
	if err != nil {
		return err
	}
	if os.Geteuid() == 0 { // it refuses to run as root
		if err := s.handOver("nobody"); err != nil {
			return err
		}
	}
	s.args = []string{
		program, "-D", s.path("data"), "-h", "127.0.0.1", "-p", strconv.Itoa(s.Port), "-k", s.Dir,
		"--ssl=on", "--ssl_cert_file=" + s.CertFile(), "--ssl_key_file=" + s.path("key.pem"),
	}
	tools := filepath.Dir(program)
	if primary != nil {
		return s.runTool(filepath.Join(tools, "pg_basebackup"), "-D", s.path("data"), "-d", primary.URL("postgres"), "--write-recovery-conf", "--checkpoint=fast", "--no-sync")
	}
	if err := s.runTool(filepath.Join(tools, "initdb"), "-D", s.path("data"), "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync"); err != nil {
		return err
	}
	const rules = "local all postgres trust\nhost all,replication postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
	return os.WriteFile(s.path("data/pg_hba.conf"), []byte(rules), 0o600)
}

func (s *Server) handOver(name string) error {
	account, err := user.Lookup(name)
	if err != nil {
		return err
	}
	uid, _ := strconv.Atoi(account.Uid) // they are numbers on Linux
	gid, _ := strconv.Atoi(account.Gid)
	s.user = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	for _, path := range []string{s.Dir, s.CertFile(), s.path("key.pem")} {
		if err := os.Chown(path, uid, gid); err != nil {
			return err
		}
	}
	return nil
}

func (s *Server) setUpRedis() error {
	program, err := find("redis-server", "/usr/bin/redis-server", "redis-server")
	if err != nil {
		return err
	}
	s.tlsPort, err = freePort()
	s.args = []string{
		program, "--bind", "127.0.0.1", "--port", strconv.Itoa(s.Port), "--unixsocket", s.Socket(), "--save", "", "--databases", "1000",
		"--tls-port", strconv.Itoa(s.tlsPort), "--tls-cert-file", s.CertFile(), "--tls-key-file", s.path("key.pem"), "--tls-auth-clients", "no",
	}
	return err
}
