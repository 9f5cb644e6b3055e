package config

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/scheduld/scheduld/jobs/pool"
	"github.com/scheduld/scheduld/supervisor"
)

// A secretTracker notes how the configuration uses the variables of the daemon's environment.
type secretTracker struct {
	// recipients has, for each private variable, the one table that is given it, or "" if that is not so.
	recipients map[string]string
	tokenNames []string
	// envFileNames are those that the top-level env_file refers to.
	envFileNames map[string]bool
}

// newSecretTracker starts from what an earlier configuration withheld, which may be nothing.
func newSecretTracker(earlier secretTracker) secretTracker {
	s := secretTracker{recipients: map[string]string{}, tokenNames: slices.Clone(earlier.tokenNames), envFileNames: map[string]bool{}}
	maps.Copy(s.recipients, earlier.recipients)
	return s
}

// isAlwaysInherited is true for the variables without which a child misbehaves.
func isAlwaysInherited(name string) bool {
	return name == "PATH" || name == "TZ" || name == "LANG" || strings.HasPrefix(name, "LC_")
}

// markPrivate takes "" as the recipient of a secret that the daemon itself uses.
func (s *secretTracker) markPrivate(name, recipient string) {
	if _, isSet := os.LookupEnv(name); !isSet || isAlwaysInherited(name) {
		return
	}
	if earlier, known := s.recipients[name]; known && earlier != recipient {
		recipient = ""
	}
	s.recipients[name] = recipient
}

// newTrackingLookup calls mark with each variable that a looked-up value is made of.
func (l *loader) newTrackingLookup(mark func(name string)) lookupFunc {
	return func(name string) (string, bool) {
		value, isSet := l.variables.lookup(name)
		mark(name)
		if _, fromEnvironment := os.LookupEnv(name); !fromEnvironment {
			for part := range l.secrets.envFileNames {
				if partValue := os.Getenv(part); partValue != "" && strings.Contains(value, partValue) {
					mark(part)
				}
			}
		}
		return value, isSet
	}
}

func (l *loader) newPrivateLookup(recipient string) lookupFunc {
	return l.newTrackingLookup(func(name string) { l.secrets.markPrivate(name, recipient) })
}

// expandSecret is for a value that may hold a credential of the daemon.
func (l *loader) expandSecret(n node, text string) string {
	return l.expandWith(n, text, l.newPrivateLookup(""))
}

func (l *loader) expandWebToken(n node, text string) string {
	mark := func(name string) {
		if _, isSet := os.LookupEnv(name); isSet && !isAlwaysInherited(name) {
			l.secrets.tokenNames = append(l.secrets.tokenNames, name)
		}
	}
	token := l.expandWith(n, text, l.newTrackingLookup(mark))
	for _, entry := range os.Environ() {
		if name, value, _ := strings.Cut(entry, "="); value == token && token != "" {
			mark(name)
		}
	}
	l.secrets.tokenNames = slices.Compact(slices.Sorted(slices.Values(l.secrets.tokenNames)))
	return token
}

// withholdSecrets runs once all tables are loaded, and tells each command what it must not inherit.
func (l *loader) withholdSecrets() {
	if slices.ContainsFunc(l.config.Pools, func(p pool.Config) bool { return p.Kind() == pool.Postgres }) {
		// The driver reads these by itself.
		l.secrets.markPrivate("PGPASSWORD", "")
		l.secrets.markPrivate("PGSSLPASSWORD", "")
	}
	l.config.secrets = l.secrets
	privateNames := slices.Sorted(maps.Keys(l.secrets.recipients))
	restrict := func(table string, cmd *supervisor.Command) {
		cmd.UnsetEnv = l.secrets.tokenNames
		if cmd.User == "" {
			return
		}
		for _, name := range privateNames {
			if l.secrets.recipients[name] != table && !slices.Contains(cmd.UnsetEnv, name) {
				cmd.PrivateEnv = append(cmd.PrivateEnv, name)
			}
		}
	}
	for _, job := range l.config.Jobs {
		if action, isCommand := job.Action.(CommandAction); isCommand {
			restrict("job."+job.Name, &action.Command)
			job.Action = action
		}
	}
	for _, p := range l.config.Processes {
		restrict("process."+p.Name, &p.Launch.Command)
	}
}

// ListWithheldVariables names the variables of the daemon's environment that children do not
// inherit. selected chooses among the jobs and processes.
func (c *Config) ListWithheldVariables(selected func(name string) bool) (warnings []Warning) {
	hasChildren := false
	for w, cmd := range c.listCommands(selected) {
		hasChildren = true
		if names := cmd.ListWithheldEnv(); len(names) > 0 {
			w.Err = fmt.Errorf(`it runs as user %s, and so does not inherit %s; to pass one, write env = { %[3]s = "${%[3]s}" }`, cmd.User, strings.Join(names, ", "), names[0])
			warnings = append(warnings, w)
		}
	}
	if hasChildren && len(c.secrets.tokenNames) > 0 {
		warnings = append(warnings, Warning{Err: fmt.Errorf("no child inherits %s, which holds the web token", strings.Join(c.secrets.tokenNames, ", "))})
	}
	return warnings
}
