package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// postgresHosts matches a URL up to the end of libpq's list of hosts, each with an optional port.
var postgresHosts = func() *regexp.Regexp {
	const host = `(?:\[[^\]/?@]+\]|(?:[\w.-]|%[[:xdigit:]]{2})*)(?::\d*)?`
	return regexp.MustCompile(`^\w+://(?:[^/?]*@)?(` + host + `(?:,` + host + `)*)(?:[/?]|$)`)
}()

// cutPostgresHosts replaces the hosts by a placeholder, because net/url takes neither a list
// nor a percent-encoded socket directory.
func cutPostgresHosts(address string) (rest, hosts string) {
	match := postgresHosts.FindStringSubmatchIndex(address)
	if match == nil || match[2] == match[3] {
		return address, ""
	}
	return address[:match[2]] + "host" + address[match[3]:], address[match[2]:match[3]]
}

// escapePostgresQuery keeps a + from becoming a space, as libpq does. In options, where
// arguments are separated by spaces, it remains one.
func escapePostgresQuery(query string) string {
	pairs := strings.Split(query, "&")
	for i, pair := range pairs {
		if !strings.HasPrefix(pair, "options=") || strings.Contains(pair, "%20") {
			pairs[i] = strings.ReplaceAll(pair, "+", "%2B")
		}
	}
	return strings.Join(pairs, "&")
}

// libpqOptions are libpq's connection parameters that the driver would send to the server as settings.
type libpqOptions struct {
	applicationName string
	hostAddress     string
	shufflesHosts   bool
	// keepAlive is nil for the driver's default.
	keepAlive *net.KeepAliveConfig
}

// disabledFeatures maps libpq's parameters for features that the driver lacks to the values that need none.
var disabledFeatures = map[string][]string{
	"gssencmode": {"disable", "prefer"}, "gssdelegation": {"0"}, "sslcompression": {"0", "1"}, "requiressl": {"0"},
	"ssl_min_protocol_version": {"TLSv1", "TLSv1.1", "TLSv1.2"}, "ssl_max_protocol_version": {"TLSv1.3"},
	"load_balance_hosts": {"disable"}, "sslcrl": nil, "sslcrldir": nil, "requirepeer": nil, "gsslib": nil, "replication": nil,
}

func takeLibpqOptions(e endpoint) (o libpqOptions, err error) {
	o.applicationName = cmp.Or(e.take("fallback_application_name"), "scheduld")
	if o.hostAddress = e.take("hostaddr"); o.hostAddress != "" && net.ParseIP(o.hostAddress) == nil {
		return o, errors.New("has a hostaddr that is not one IP address")
	} else if o.hostAddress != "" && e.Hostname() == "" && !e.options.Has("host") {
		e.options.Set("host", o.hostAddress)
	}
	if o.shufflesHosts = e.options.Get("load_balance_hosts") == "random"; o.shufflesHosts {
		e.options.Del("load_balance_hosts")
	}
	numbers := map[string]int{"keepalives": 1}
	for _, name := range []string{"keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count"} {
		if !e.options.Has(name) {
			continue
		}
		if numbers[name], err = strconv.Atoi(e.take(name)); err != nil {
			return o, fmt.Errorf("has a %s that is not an integer", name)
		}
		o.keepAlive = &net.KeepAliveConfig{
			Enable: numbers["keepalives"] != 0, Count: numbers["keepalives_count"],
			Idle: time.Duration(numbers["keepalives_idle"]) * time.Second, Interval: time.Duration(numbers["keepalives_interval"]) * time.Second,
		}
	}
	for name, values := range disabledFeatures {
		if slices.Contains(values, e.options.Get(name)) {
			e.options.Del(name)
		}
	}
	return o, nil
}

func (o libpqOptions) applyTo(config *pgconn.Config) {
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], o.applicationName)
	if o.hostAddress != "" {
		config.LookupFunc = func(context.Context, string) ([]string, error) { return []string{o.hostAddress}, nil }
	}
	if o.keepAlive != nil {
		config.DialFunc = (&net.Dialer{Timeout: config.ConnectTimeout, KeepAlive: -1, KeepAliveConfig: *o.keepAlive}).DialContext
	}
	if o.shufflesHosts {
		// The attempts with and without TLS for one host keep their order.
		targets := append([]*pgconn.FallbackConfig{{Host: config.Host, Port: config.Port, TLSConfig: config.TLSConfig}}, config.Fallbacks...)
		ranks := map[pgconn.FallbackConfig]int{}
		getAddress := func(t *pgconn.FallbackConfig) pgconn.FallbackConfig {
			return pgconn.FallbackConfig{Host: t.Host, Port: t.Port}
		}
		for _, target := range targets {
			ranks[getAddress(target)] = rand.Int()
		}
		slices.SortStableFunc(targets, func(a, b *pgconn.FallbackConfig) int { return cmp.Compare(ranks[getAddress(a)], ranks[getAddress(b)]) })
		config.Host, config.Port, config.TLSConfig, config.Fallbacks = targets[0].Host, targets[0].Port, targets[0].TLSConfig, targets[1:]
	}
}

func getPostgresOptionAdvice(name string) string {
	if _, isLibpq := disabledFeatures[name]; isLibpq {
		return "the PostgreSQL driver lacks this feature of libpq; remove it"
	}
	switch name {
	case "tls", "tls_ca", "tls_cert", "tls_key", "ssl-mode":
		return "PostgreSQL takes sslmode, sslrootcert, sslcert and sslkey"
	case "socket":
		return "set host=DIRECTORY"
	case "charset":
		return adviceRemove
	}
	return getForeignAdvice(name)
}

// requireGivenCA raises an sslmode under which sslrootcert would be ignored.
func requireGivenCA(options url.Values) error {
	if ca := options.Get("sslrootcert"); ca == "" || ca == "system" {
		return nil
	}
	switch cmp.Or(options.Get("sslmode"), os.Getenv("PGSSLMODE")) {
	case "disable":
		return errors.New("names an sslrootcert, but has sslmode=disable")
	case "", "allow", "prefer":
		options.Set("sslmode", "verify-ca")
	}
	return nil
}

func postgresConnector(e endpoint) (connectFunc, error) {
	libpq, err := takeLibpqOptions(e)
	if err = cmp.Or(err, checkOptions(e.options, getPostgresOptionAdvice), requireGivenCA(e.options)); err != nil {
		return nil, err
	}
	// The driver's errors quote this URL, so it has no password.
	public := "postgres://"
	if name := e.User.Username(); name != "" {
		public += url.User(name).String() + "@"
	}
	public += e.Host + (&url.URL{Path: "/" + strings.TrimPrefix(e.Path, "/"), RawQuery: strings.ReplaceAll(e.options.Encode(), "+", "%20")}).RequestURI()
	return func(ctx context.Context) (session, error) {
		config, err := pgconn.ParseConfig(public) // it reads files
		if err != nil {
			_, reason, _ := strings.Cut(err.Error(), "`: ")
			return nil, fmt.Errorf("bad option in the url: %s", reason)
		}
		config.Password = cmp.Or(e.password, config.Password)
		config.RuntimeParams["client_encoding"] = "UTF8"
		libpq.applyTo(config)
		return connectPostgres(ctx, config)
	}, nil
}
