package config

import (
	"fmt"
	"iter"
	"os"
	"strings"

	"github.com/scheduld/scheduld/internal/logfiles"
	"github.com/scheduld/scheduld/supervisor"
)

var commandOnlyKeys = []string{"dir", "env", "env_file", "user", "umask", "shell", "stdin", "log_file", "error_log_file", "redirect_stderr"}

func (l *loader) command(n node, keys *commandKeys) supervisor.Command {
	if n.has("shell") && !keys.Command.isScript && !n.at("command").faulted() {
		n.at("shell").failf("has no effect, as a command that is an array runs directly: remove it, or make the command a string")
	}
	if keys.RedirectStderr && n.has("error_log_file") {
		n.at("error_log_file").failf("would stay empty, as redirect_stderr sends stderr to stdout: remove one of the two")
	}
	env, lookup := variables{}, l.newPrivateLookup(n.owner())
	l.readEnvFiles(n.at("env_file"), keys.EnvFile, env, env.over(lookup))
	for name, value := range keys.Env {
		entry := n.at("env").at(name)
		if name == "" || strings.ContainsAny(name, "=\x00") {
			entry.failf("is not the name of a variable")
		}
		env[name] = l.expandWith(entry, string(value), lookup)
	}
	for name, value := range env {
		if value == os.Getenv(name) {
			l.secrets.markPrivate(name, n.owner())
		}
	}
	return supervisor.Command{Args: keys.Command.args(keys.Shell), Dir: n.at("dir").resolve(keys.Dir), Env: env.pairs(), User: keys.User, Umask: keys.Umask.mask, RedirectStderr: keys.RedirectStderr}
}

func logFiles(n node, keys *commandKeys) (files logfiles.Files) {
	n.only(n.has("log_file") || n.has("error_log_file"), "log_file", "log_max_size", "log_keep", "log_rotate")
	n.only(keys.LogRotate, "log_rotate = true", "log_max_size", "log_keep")
	if keys.LogMaxSize < logfiles.MinSize {
		n.at("log_max_size").failf(`is too small: use "1MB" or more`)
	}
	if keys.LogFile != "" {
		files.Stdout = n.at("log_file").resolve(keys.LogFile)
	}
	if !n.has("error_log_file") {
		files.Stderr = files.Stdout
	} else if keys.ErrorLogFile != "" {
		files.Stderr = n.at("error_log_file").resolve(keys.ErrorLogFile)
	}
	if keys.LogRotate && files != (logfiles.Files{}) {
		files.Rotation = logfiles.Rotation{MaxSize: uint64(keys.LogMaxSize), Keep: keys.LogKeep}
	}
	if files != (logfiles.Files{}) {
		files.User = keys.User
	}
	return files
}

// LogFiles returns those of each job and process that has any.
func (c *Config) LogFiles() map[string]logfiles.Files {
	all := map[string]logfiles.Files{}
	add := func(name string, files logfiles.Files) {
		if files != (logfiles.Files{}) {
			all[name] = files
		}
	}
	for _, job := range c.Jobs {
		add(job.Name, job.LogFiles)
	}
	for _, p := range c.Processes {
		add(p.Name, p.LogFiles)
	}
	return all
}

// A Warning is about a job, a process, or with neither the whole configuration.
type Warning struct {
	Job, Process string
	Err          error
}

func (w Warning) String() string {
	switch {
	case w.Job != "":
		return fmt.Sprintf("job %s: %v", w.Job, w.Err)
	case w.Process != "":
		return fmt.Sprintf("process %s: %v", w.Process, w.Err)
	}
	return w.Err.Error()
}

// Warnings lists the selected jobs and processes that could not be started right now. That is
// no error, as a program, directory or user may be there by the time it is needed.
func (c *Config) Warnings(selected func(name string) bool) (warnings []Warning) {
	env, results := os.Environ(), map[string]error{}
	for w, cmd := range c.listCommands(selected) {
		key := strings.Join(append([]string{cmd.Args[0], cmd.Dir, cmd.User}, cmd.Env...), "\x00")
		if _, known := results[key]; !known {
			results[key] = cmd.Check(env)
		}
		if w.Err = results[key]; w.Err != nil {
			warnings = append(warnings, w)
		}
	}
	return warnings
}

// listCommands yields the command of each selected job and process, with a warning that names it.
func (c *Config) listCommands(selected func(name string) bool) iter.Seq2[Warning, supervisor.Command] {
	return func(yield func(Warning, supervisor.Command) bool) {
		for _, job := range c.Jobs {
			if action, ok := job.Action.(CommandAction); ok && selected(job.Name) && !yield(Warning{Job: job.Name}, action.Command) {
				return
			}
		}
		for _, p := range c.Processes {
			if selected(p.Name) && !yield(Warning{Process: p.Name}, p.Launch.Command) {
				return
			}
		}
	}
}
