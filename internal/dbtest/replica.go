package dbtest

import "fmt"

// StartReplica starts a server that follows s, from its first change on. MariaDB must
// have been started with --log-bin.
func (s *Server) StartReplica() (*Server, error) {
	replica, err := start(s.Flavor, nil, s)
	if err != nil {
		return nil, err
	}
	switch s.Flavor {
	case MariaDB:
		err = replica.Exec(fmt.Sprintf("CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = %d, MASTER_USER = 'root'", s.Port), "START REPLICA")
	case MySQL:
		err = replica.Exec(fmt.Sprintf("CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = %d, SOURCE_USER = 'root', SOURCE_SSL = 1", s.Port), "START REPLICA")
	case Postgres:
	default:
		err = fmt.Errorf("%s has no replicas here", s.Flavor)
	}
	if err != nil {
		replica.Close()
		return nil, err
	}
	return replica, nil
}

// DelayReplica has a replica apply each change that many seconds late.
func (s *Server) DelayReplica(seconds int) error {
	switch s.Flavor {
	case Postgres:
		return s.Exec(fmt.Sprintf("ALTER SYSTEM SET recovery_min_apply_delay = '%ds'", seconds), "SELECT pg_reload_conf()")
	case MariaDB:
		return s.Exec("STOP REPLICA", fmt.Sprint("CHANGE MASTER TO MASTER_DELAY = ", seconds), "START REPLICA")
	default:
		return s.Exec("STOP REPLICA", fmt.Sprint("CHANGE REPLICATION SOURCE TO SOURCE_DELAY = ", seconds), "START REPLICA")
	}
}
