package pool

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

var errMalformedOptions = errors.New("has malformed options after its ?; write name=value&name=value, percent-encoded")

const (
	adviceSize    = "set the pool's size key"
	adviceTimeout = "set a timeout on the job or the request, or the pool's acquire_timeout key"
	adviceRemove  = "it belongs to another client; remove it"
	adviceValues  = "it would change values or row counts; remove it"
)

// foreignOptions are those of frameworks and other drivers, with the advice for each.
var foreignOptions = map[string]string{
	"connection_limit": adviceSize, "connectionLimit": adviceSize, "pool": adviceSize, "pool_size": adviceSize, "pool_max_conns": adviceSize,
	"pool_timeout": adviceTimeout, "socket_timeout": adviceTimeout, "checkout_timeout": adviceTimeout,
	"readTimeout": adviceTimeout, "writeTimeout": adviceTimeout, "read_timeout": adviceTimeout, "write_timeout": adviceTimeout,
	"schema": "name the database in the path, or in PostgreSQL set search_path=NAME", "currentSchema": "set search_path=NAME",
	"pgbouncer": adviceRemove, "statement_cache_size": adviceRemove, "statement_cache_capacity": adviceRemove,
	"description_cache_capacity": adviceRemove, "default_query_exec_mode": adviceRemove, "prepared_statements": adviceRemove,
	"binary_parameters": adviceRemove, "encoding": adviceRemove, "reconnect": adviceRemove, "driver": adviceRemove,
	"conn_max_age": adviceRemove, "max_idle_connection_lifetime": adviceRemove, "max_connection_lifetime": adviceRemove,
	"sslaccept": adviceRemove, "sslidentity": adviceRemove, "supa": adviceRemove,
}

var (
	mysqlOptionAdvice = map[string]string{
		"tinyInt1IsBool": adviceValues, "loc": adviceValues, "timeTruncate": adviceValues, "clientFoundRows": adviceValues, "columnsWithAlias": adviceValues,
		"character_set_client": adviceValues, "character_set_connection": adviceValues, "character_set_results": adviceValues, "sql_select_limit": adviceValues,
		"allowAllFiles":   "it would let the server read any file of the daemon; remove it",
		"completion_type": "the pool begins and ends transactions itself; remove it",
		"strict":          "set sql_mode", "timezone": "set time_zone", "unix_socket": "set socket=PATH", "connect_timeout": adviceTimeout,
	}
	// mysqlDriverOptions are those that are harmless, or that the pool overrides.
	mysqlDriverOptions = strings.Fields(`allowCleartextPasswords allowFallbackToPlaintext allowNativePasswords allowOldPasswords
		connectionAttributes checkConnLiveness interpolateParams maxAllowedPacket multiStatements parseTime rejectReadOnly`)
	redisOptions = strings.Fields("db client_name skip_verify")

	// variableName matches what a server could know. None of its names is in lower camel case.
	variableName = regexp.MustCompile(`^([a-z0-9_]+|[A-Z]\w*|\w+(\.\w+)+)$`)
	optionName   = regexp.MustCompile(`^[\w.-]{1,64}$`)
)

// newOptionError shows name only if it looks like one, since a malformed URL may put a secret there.
func newOptionError(name, advice string) error {
	if !optionName.MatchString(name) {
		return errMalformedOptions
	}
	return fmt.Errorf("has the unsupported option %s: %s", name, advice)
}

// checkOptions rejects the first option for which getAdvice returns any.
func checkOptions(options url.Values, getAdvice func(name string) string) error {
	for _, name := range slices.Sorted(maps.Keys(options)) {
		if advice := getAdvice(name); advice != "" {
			return newOptionError(name, advice)
		}
	}
	return nil
}

// getForeignAdvice returns "" for a name that may be a session variable.
func getForeignAdvice(name string) string {
	if advice := foreignOptions[name]; advice != "" {
		return advice
	} else if !variableName.MatchString(name) || strings.HasPrefix(name, "pool_") {
		return adviceRemove
	}
	return ""
}

func checkMySQLOptions(options url.Values) error {
	return checkOptions(options, func(name string) string {
		switch {
		case strings.Contains(strings.ToLower(name), "ssl"):
			return "it is another client's option for SSL; write tls=true, false, verify-ca, skip-verify or preferred, or tls_ca=FILE"
		case mysqlOptionAdvice[name] != "":
			return mysqlOptionAdvice[name]
		case slices.Contains(mysqlDriverOptions, name):
			return ""
		}
		return getForeignAdvice(name)
	})
}

func checkRedisOptions(options url.Values) error {
	return checkOptions(options, func(name string) string {
		if slices.Contains(redisOptions, name) {
			return ""
		} else if advice := foreignOptions[name]; advice != "" {
			return advice
		}
		return "Redis takes db, client_name, socket, skip_verify, tls_ca, tls_cert and tls_key"
	})
}
