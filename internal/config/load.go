package config

import (
	"iter"
	"slices"
	"time"
)

// Load reads the file at an absolute path, and those that it names. Its error is [Problems].
func Load(path string) (*Config, error) { return (&Config{Path: path}).Reload() }

// Reload loads c's file again. What c withholds from children stays withheld, since the environment still holds it.
func (c *Config) Reload() (*Config, error) {
	config, problems := load(c.Path, c.secrets)
	if err := problems.orNil(); err != nil {
		return nil, err
	}
	return config, nil
}

// LoadSchedules is like [Load], for a look at schedules by someone who lacks the secrets.
func LoadSchedules(path string) (*Config, error) {
	config, problems := load(path, secretTracker{})
	if err := problems.withoutLacks().orNil(); err != nil {
		return nil, err
	}
	return config, nil
}

type loader struct {
	tally
	config    *Config
	variables variables
	secrets   secretTracker
	zones     map[string]*time.Location
	envFiles  map[string][]envEntry
	included  map[fileID]bool
	// incomplete says that a file could not be parsed, so that a name may only seem unknown.
	incomplete bool

	root                   node
	jobs, processes, pools names
	processByName          map[string]*Process
	instances              int
}

// load first reads every file, and then the tables, each kind after those that it can name.
func load(path string, earlierSecrets secretTracker) (*Config, Problems) {
	l := &loader{
		mainFile:  path,
		config:    &Config{Path: path, Zone: time.Local, files: map[string]textFile{}},
		variables: variables{}, zones: map[string]*time.Location{}, envFiles: map[string][]envEntry{}, included: map[fileID]bool{},
		secrets:       newSecretTracker(earlierSecrets),
		jobs:          names{kind: "job", limit: maxJobs},
		processes:     names{kind: "process", limit: MaxProcesses},
		pools:         names{kind: "pool", limit: maxPools},
		processByName: map[string]*Process{},
	}
	if err := l.include(path); err != nil {
		return nil, Problems{{File: path, Message: "cannot read it: " + err.Error()}}
	}
	for table := range l.each(&l.pools) {
		l.config.Pools = append(l.config.Pools, l.pool(table))
	}
	for table := range l.each(&l.processes) {
		l.processByName[table.name()] = l.process(table)
	}
	l.orderProcesses()
	for table := range l.each(&l.jobs) {
		l.config.Jobs = append(l.config.Jobs, l.job(table))
	}
	if !l.stopped {
		l.checkAlerts()
		l.checkCluster()
		l.checkBatchIdentities()
		l.withholdSecrets()
	}
	return l.config, l.problems
}

// each yields the tables of a kind by name, until a limit stops the load.
func (l *loader) each(kind *names) iter.Seq[node] {
	slices.Sort(kind.sorted)
	return func(yield func(node) bool) {
		for _, name := range kind.sorted {
			if l.stopped || !yield(kind.tables[name]) {
				return
			}
		}
	}
}

// read reads each file once, so that all who name it see the same.
func (l *loader) read(path string, limit int) (textFile, error) {
	if file, known := l.config.files[path]; known || l.stopped {
		return file, nil
	}
	file, err := readTextFile(path, limit)
	if err == nil {
		l.config.files[path] = file
	}
	l.spendText(len(file.text))
	return file, err
}
