package supervisor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// A Command describes a child. Its program, folder and user are looked up anew
// at each start, so a swapped symbolic link takes effect.
type Command struct {
	// Args holds the program and its arguments; see also [ShellArgs]. The program
	// is found with the child's PATH, and from the child's folder.
	Args []string
	// Dir defaults to the current folder.
	Dir string
	// Env holds "NAME=value" entries that override the spawner's. The last one wins.
	Env []string
	// UnsetEnv names variables of the spawner that the child does not inherit. PrivateEnv names
	// those that it does not inherit if it runs as another user. Env can still set either.
	UnsetEnv, PrivateEnv []string
	// User is "user" or "user:group", by name or number.
	User string
	// Umask defaults to that of this program.
	Umask *int
	// Stdin is all that the child reads from its standard input.
	Stdin []byte
	// RedirectStderr gives stderr the pipe of stdout, so that the two keep their order.
	RedirectStderr bool
}

// WithEnv returns a copy of c that also sets these "NAME=value" entries.
func (c Command) WithEnv(entries ...string) Command {
	c.Env = slices.Concat(c.Env, entries)
	return c
}

// Check reports why c could not be started now, by a spawner with that environment.
func (c Command) Check(env []string) error {
	_, err := c.resolve(env)
	return err
}

// ListWithheldEnv returns the names in PrivateEnv that the child would not get now.
func (c Command) ListWithheldEnv() []string {
	if len(c.PrivateEnv) == 0 {
		return nil
	}
	names := c.PrivateEnv
	credential, login, err := lookupUser(c.User)
	if err == nil { // a user that cannot be resolved is not this one
		names = c.selectPrivateEnv(credential)
	}
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return indexEnv(c.Env, name) >= 0 || indexEnv(login, name) >= 0 })
}

func (c Command) selectPrivateEnv(credential *syscall.Credential) []string {
	if credential == nil || int(credential.Uid) == os.Geteuid() {
		return nil
	}
	return c.PrivateEnv
}

// A resolved command is ready for exec.
type resolved struct {
	program, dir string
	env          []string
	credential   *syscall.Credential
}

func (c Command) resolve(base []string) (r resolved, err error) {
	if len(c.Args) == 0 {
		return r, errors.New("the command is empty")
	}
	if r.dir, err = filepath.Abs(c.Dir); err != nil {
		return r, err
	}
	switch info, err := os.Stat(r.dir); {
	case errors.Is(err, fs.ErrNotExist):
		return r, fmt.Errorf("folder %s does not exist", r.dir)
	case err != nil:
		return r, err
	case !info.IsDir():
		return r, fmt.Errorf("%s is not a folder", r.dir)
	}
	var login []string
	if c.User != "" {
		if r.credential, login, err = lookupUser(c.User); err != nil {
			return r, err
		}
	}
	if withheld := slices.Concat(c.UnsetEnv, c.selectPrivateEnv(r.credential)); len(withheld) > 0 {
		base = slices.DeleteFunc(slices.Clone(base), func(entry string) bool {
			name, _, _ := strings.Cut(entry, "=")
			return slices.Contains(withheld, name)
		})
	}
	r.env = mergeEnv(base, []string{"PWD=" + r.dir}, login, c.Env)
	r.program, err = findProgram(c.Args[0], r.dir, r.env)
	return r, err
}

// mergeEnv returns base with the entries of each layer put over it.
func mergeEnv(base []string, layers ...[]string) []string {
	env := append(make([]string, 0, len(base)+8), base...)
	for _, layer := range layers {
		for _, entry := range layer {
			name, _, _ := strings.Cut(entry, "=")
			if i := indexEnv(env, name); i >= 0 {
				env[i] = entry
			} else {
				env = append(env, entry)
			}
		}
	}
	return env
}

func indexEnv(env []string, name string) int {
	return slices.IndexFunc(env, func(entry string) bool {
		return len(entry) > len(name) && entry[len(name)] == '=' && entry[:len(name)] == name
	})
}

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// findProgram differs from exec.LookPath, which knows only our own PATH and folder.
func findProgram(name, dir string, env []string) (string, error) {
	inDir := func(path string) string {
		if filepath.IsAbs(path) {
			return path
		}
		return dir + "/" + path // not Join, which would resolve ".." without following links
	}
	if strings.Contains(name, "/") {
		program := inDir(name)
		return program, checkExecutable(program)
	}
	path := defaultPath
	if i := indexEnv(env, "PATH"); i >= 0 {
		path = env[i][len("PATH="):]
	}
	for folder := range strings.SplitSeq(path, ":") {
		if program := inDir(folder) + "/" + name; modeOf(program)&executable != 0 {
			return program, nil
		}
	}
	if modeOf(inDir(name))&executable != 0 {
		return "", fmt.Errorf("program %q is not in PATH: write ./%s for the one in %s", name, name, dir)
	}
	return "", fmt.Errorf("program %q is not in PATH (%s)", name, path)
}

const executable = 0o111

// modeOf returns a regular file's mode, or else zero.
func modeOf(path string) uint32 {
	var stat syscall.Stat_t
	if syscall.Stat(path, &stat) != nil || stat.Mode&syscall.S_IFMT != syscall.S_IFREG {
		return 0
	}
	return stat.Mode
}

func checkExecutable(program string) error {
	switch info, err := os.Stat(program); {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("program %s does not exist", filepath.Clean(program))
	case err != nil:
		return err
	case info.IsDir():
		return fmt.Errorf("program %s is a folder", filepath.Clean(program))
	case info.Mode()&executable == 0:
		return fmt.Errorf("program %s is not executable: run chmod +x on it", filepath.Clean(program))
	}
	return nil
}
