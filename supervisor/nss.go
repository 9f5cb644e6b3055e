package supervisor

import (
	"context"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"sync"
	"time"
)

// A static binary's os/user reads only /etc/passwd and /etc/group. The system's own tools also
// query the other sources in nsswitch.conf, such as LDAP.

const (
	nssTimeout = 10 * time.Second
	// nssCacheTime spares a frequent job these processes at each start.
	nssCacheTime = 10 * time.Second
)

var nssCache sync.Map // from the arguments, joined, to their output

// queryNSS returns the first line that a tool prints. It is empty if there is no such entry, or no such tool.
func queryNSS(args ...string) (string, error) {
	cacheKey := strings.Join(args, "\x00")
	if line, cached := nssCache.Load(cacheKey); cached {
		return line.(string), nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), nssTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	if cmd.Err != nil {
		return "", nil
	}
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return "", err
	}
	output, err := io.ReadAll(stdout)
	_ = cmd.Wait() // the reaper of orphans may take the status first
	if ctx.Err() != nil {
		return "", fmt.Errorf("%s did not finish within %s", strings.Join(args, " "), nssTimeout)
	}
	line, _, _ := strings.Cut(string(output), "\n")
	if line != "" && err == nil {
		nssCache.Store(cacheKey, line)
		time.AfterFunc(nssCacheTime, func() { nssCache.Delete(cacheKey) })
	}
	return line, err
}

// queryNSSEntry returns the fields of an entry in the passwd or group database, or nil.
func queryNSSEntry(database, key string, fieldCount int) ([]string, error) {
	line, err := queryNSS("getent", "--", database, key)
	if fields := strings.Split(line, ":"); len(fields) == fieldCount {
		return fields, nil
	}
	return nil, err
}
