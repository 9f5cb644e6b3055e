package crontab

import (
	"os/user"
	"regexp"

	"github.com/scheduld/scheduld/supervisor"
)

// A host remembers what it has looked up, as a long crontab asks the same on each line.
type host struct {
	accounts map[string]*user.User
	commands map[[2]string]bool
}

func newHost() *host {
	return &host{accounts: map[string]*user.User{}, commands: map[[2]string]bool{}}
}

// account returns nil if there is none.
func (h *host) account(name string) *user.User {
	if _, known := h.accounts[name]; !known {
		h.accounts[name], _ = user.Lookup(name)
	}
	return h.accounts[name]
}

// commonUsers count as users on any host, as a crontab may come from another.
var commonUsers = regexp.MustCompile(`^(root|nobody|www-data|apache|ubuntu|ec2-user)$`)

func (h *host) hasUser(name string) bool {
	return commonUsers.MatchString(name) || h.account(name) != nil
}

// hasCommand reports whether the shell would know that word, with that PATH.
func (h *host) hasCommand(word, path string) bool {
	key := [2]string{word, path}
	if _, known := h.commands[key]; !known {
		h.commands[key] = supervisor.Command{Args: supervisor.ShellArgs(word, ""), Dir: "/"}.Check([]string{"PATH=" + path}) == nil
	}
	return h.commands[key]
}
