package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// build compiles the product as it is released, and the actor.
func (r *rig) build() {
	check(os.Setenv("CGO_ENABLED", "0"))
	r.scheduld, r.actor = r.goBuild("scheduld", "..", "./cmd/scheduld"), r.goBuild("actor", ".", "./actor")

	r.noteVersion("scheduld", r.scheduld, "version")
	for _, module := range []string{"github.com/robfig/cron/v3", "github.com/go-co-op/gocron/v2"} {
		r.noteVersion(module, "go", "list", "-m", "-f", "{{.Version}}", module)
	}
}

func (r *rig) goBuild(name, module, pkg string) string {
	program := filepath.Join(r.tempDir(), name)
	r.output("go", "build", "-C", module, "-o", program, pkg)
	return program
}

// need finds a program, or gives the work up as not run.
func (r *rig) need(program, debianPackage string) string {
	path, err := exec.LookPath(program)
	if err != nil {
		check(notRunError("needs Debian's " + debianPackage))
	}
	if r.versions[program] == "" {
		r.versions[program] = "version unknown"
		ask := []string{path, "--version"}
		if debianPackage == "runit" || debianPackage == "s6" { // they cannot tell their own
			ask = []string{"dpkg-query", "-Wf", "${Version}", debianPackage}
		}
		_ = attempt(func() { r.noteVersion(program, ask[0], ask[1:]...) })
	}
	return path
}

func (r *rig) noteVersion(name, program string, args ...string) {
	r.versions[name], _, _ = strings.Cut(string(r.output(program, args...)), "\n")
}

func source(name string) string { return must(filepath.Abs(filepath.Join("programs", name))) }
