package supervisor

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// lookupUser returns what a login as "user" or "user:group" would set. The
// credential is nil if we are that user already, since setting it takes privilege.
func lookupUser(spec string) (*syscall.Credential, []string, error) {
	name, group, hasGroup := strings.Cut(spec, ":")
	account, err := findAccount(name, hasGroup)
	if err != nil {
		return nil, nil, err
	}
	credential := &syscall.Credential{Uid: id(account.Uid), Gid: id(account.Gid)}
	if account.Username != "" {
		groups, err := listGroupIDs(account)
		if err != nil {
			return nil, nil, fmt.Errorf("list the groups of user %q: %w", name, err)
		}
		for _, gid := range groups {
			credential.Groups = append(credential.Groups, id(gid))
		}
	}
	if hasGroup {
		if credential.Gid, err = findGroup(group); err != nil {
			return nil, nil, err
		}
	}
	login := []string{"HOME=" + account.HomeDir, "USER=" + account.Username, "LOGNAME=" + account.Username}
	switch {
	case int(credential.Uid) == os.Geteuid() && int(credential.Gid) == os.Getegid():
		return nil, login, nil
	case os.Geteuid() != 0:
		return nil, nil, fmt.Errorf("only root can run a command as user %q", spec)
	}
	return credential, login, nil
}

func findAccount(name string, hasGroup bool) (*user.User, error) {
	if account, err := user.Lookup(name); err == nil {
		return account, nil
	}
	if account, err := user.LookupId(name); isID(name) && err == nil {
		return account, nil
	}
	switch fields, err := queryNSSEntry("passwd", name, passwdFieldCount); {
	case err != nil:
		return nil, fmt.Errorf("look up user %q: %w", name, err)
	case fields != nil && isID(fields[2]) && isID(fields[3]):
		return &user.User{Username: fields[0], Uid: fields[2], Gid: fields[3], HomeDir: fields[5]}, nil
	case !isID(name):
		return nil, fmt.Errorf("user %q does not exist", name)
	}
	if !hasGroup {
		return nil, fmt.Errorf(`user %[1]s has no account, and so no group: write "%[1]s:GROUP"`, name)
	}
	return &user.User{Uid: name, HomeDir: "/"}, nil
}

func findGroup(name string) (uint32, error) {
	if group, err := user.LookupGroup(name); err == nil {
		return id(group.Gid), nil
	}
	if isID(name) {
		return id(name), nil
	}
	fields, err := queryNSSEntry("group", name, groupFieldCount)
	if fields == nil || !isID(fields[2]) {
		return 0, cmp.Or(err, fmt.Errorf("group %q does not exist", name))
	}
	return id(fields[2]), nil
}

func listGroupIDs(account *user.User) ([]string, error) {
	line, err := queryNSS("id", "-G", "--", account.Username)
	if groups := strings.Fields(line); err != nil || len(groups) > 0 {
		return slices.DeleteFunc(groups, func(group string) bool { return !isID(group) }), err
	}
	return account.GroupIds()
}

const passwdFieldCount, groupFieldCount = 7, 4

// isID excludes the highest number, which means "no change" to the kernel.
func isID(text string) bool {
	n, err := strconv.ParseUint(text, 10, 32)
	return err == nil && n < math.MaxUint32
}

// id parses a number that os/user or isID has vouched for.
func id(text string) uint32 {
	n, _ := strconv.ParseUint(text, 10, 32)
	return uint32(n)
}

// LookupCredential resolves a [Command.User]. It returns nil if that needs no change of identity.
func LookupCredential(spec string) (*syscall.Credential, error) {
	credential, _, err := lookupUser(spec)
	return credential, err
}
