package main

import (
	"cmp"
	"context"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"mvdan.cc/sh/v3/syntax"

	"github.com/scheduld/scheduld/internal/config"
	"github.com/scheduld/scheduld/internal/control"
	"github.com/scheduld/scheduld/internal/statedir"
)

const (
	localConfig  = "scheduld.toml"
	systemConfig = "/etc/scheduld/scheduld.toml"
)

// paths holds the flags that say which daemon is meant.
type paths struct {
	config, state string
	// foundStateDir keeps [statedir.Find] from being called again.
	foundStateDir string
}

// configFile returns an absolute path in which links are not followed. found
// is false if no file was named and none is at the usual places.
func (p *paths) configFile() (path string, found bool) {
	exists := func(path string) bool { _, err := os.Lstat(path); return !os.IsNotExist(err) }
	path = cmp.Or(p.config, os.Getenv("SCHEDULD_CONFIG"))
	if path == "" && exists(localConfig) {
		path = localConfig
	}
	if path == "" {
		return systemConfig, exists(systemConfig)
	}
	absolute, err := filepath.Abs(path)
	if err != nil {
		return path, true // the working folder is gone, and reading will say so
	}
	return absolute, true
}

func (p *paths) load(load func(string) (*config.Config, error)) (*config.Config, error) {
	path, found := p.configFile()
	if !found {
		return nil, usagef("there is no ./%s and no %s: name the configuration with -c FILE", localConfig, systemConfig)
	}
	return load(path)
}

func (p *paths) stateDir() (_ string, err error) {
	if dir := cmp.Or(p.state, os.Getenv("SCHEDULD_STATE_DIR")); dir != "" {
		return filepath.Abs(dir)
	}
	if p.foundStateDir == "" {
		path, _ := p.configFile()
		p.foundStateDir, err = statedir.Find(path)
	}
	return p.foundStateDir, err
}

func (p *paths) client() (*control.Client, error) {
	dir, err := p.stateDir()
	return control.NewClient(dir), err
}

func call[In, Out any](p *paths, endpoint control.Endpoint[In, Out], in In) (out Out, err error) {
	client, err := p.client()
	if err != nil {
		return out, err
	}
	return endpoint.Call(context.Background(), client, in)
}

// complete offers the names of a kind, for the first argument or for all.
func (p *paths) complete(kind string, firstOnly bool) cobra.CompletionFunc {
	return func(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
		c, err := p.load(config.LoadSchedules)
		if err != nil || firstOnly && len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return c.Names(kind), cobra.ShellCompDirectiveNoFileComp
	}
}

// flags returns those that were given, for a command that the user can paste.
func (p *paths) flags() (text string) {
	for _, flag := range [][2]string{{"-c", p.config}, {"--state-dir", p.state}} {
		if quoted, err := syntax.Quote(flag[1], syntax.LangPOSIX); err == nil && flag[1] != "" {
			text += flag[0] + " " + quoted + " "
		}
	}
	return text
}
