package crontab

import (
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/scheduld/scheduld/internal/importers"
)

// ownerOf returns the user whose crontab this is, unless it is the system's.
func ownerOf(source importers.Source) string {
	if strings.HasPrefix(source.Path, "/var/spool/cron/") && filepath.Base(source.Path) != "-" {
		return filepath.Base(source.Path)
	}
	if me, err := user.Current(); err == nil {
		return me.Username
	}
	return strconv.Itoa(os.Getuid()) + ":" + strconv.Itoa(os.Getgid())
}

var (
	userName   = regexp.MustCompile(`^\w[\w.@-]*\$?$`)
	systemPath = regexp.MustCompile(`/etc/crontab$|/cron\.d/[^/]+$`)
	// commandStart is what rarely is a program's first argument.
	commandStart = regexp.MustCompile(`^(cd|test|\[|if|\S*/s?bin/\S+)\s`)
)

// maxExamined is how many jobs are searched for a user column. Look-ups are slow, and a column shows at once.
const maxExamined = 200

// cutUser returns who runs the job, and its command. Only its place tells cron
// that a file has a user column, so this looks for signs of a wrong --system.
func (c *converter) cutUser(at importers.Place, text string) (name, command string, ok bool) {
	word, rest := cutWord(text)
	path, _ := c.env.Get("PATH")
	switch {
	case numericField.MatchString(word):
		c.Failf(at, "has more than cron's five time fields: remove the others here; in scheduld's own format, seconds go first")
	case c.System && (!userName.MatchString(word) || rest == "" || !c.host.hasUser(word) && c.host.hasCommand(word, path)):
		c.Failf(at, "does not name a user of this host and then a command: if this is a user's crontab, leave out --system")
	case c.System:
		return word, rest, true
	case c.User != "" || c.jobs >= maxExamined || rest == "" || !userName.MatchString(word):
		return c.owner, text, true
	case systemPath.MatchString(c.source.Path) || c.host.hasUser(word) && !c.host.hasCommand(word, path):
		c.Failf(at, "%q looks like a user, as in a system crontab: add --system; or, if it is a program, name the crontab's owner with --user", word)
	default:
		if commandStart.MatchString(rest+" ") && !c.host.hasCommand(word, path) {
			c.Notef(at, "%q is taken for a program, though this host has none of that name: if it is a user, import again with --system", word)
		}
		return c.owner, text, true
	}
	return "", "", false
}

// folder returns where cron starts a user's job. If there is no such home, cron
// starts it all the same, and scheduld would not.
func (c *converter) folder(at importers.Place, name string) string {
	if home, isSet := c.env.Get("HOME"); isSet && filepath.IsAbs(home) {
		return home
	} else if isSet {
		c.Notef(at, "HOME is not an absolute path, and cron expands nothing in it, so the job starts in /: set dir if that matters")
		return "/"
	}
	switch account := c.host.account(name); {
	case account == nil:
		c.Notef(at, "this host has no user %s, so the job starts in /: set dir to that user's home folder", name)
	case !isFolder(account.HomeDir):
		c.Notef(at, "the home folder of %s does not exist, so the job starts in /: set dir if that matters", name)
	default:
		return account.HomeDir
	}
	return "/"
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
