package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/scheduld/scheduld/internal/daemontest"
	"github.com/scheduld/scheduld/internal/testkit"
)

// newSiteForOtherUsers returns a site that children of any user can enter.
func newSiteForOtherUsers(t *testing.T, config string) *daemontest.Site {
	procNeedRoot(t)
	s := daemontest.NewSite(t, config)
	if err := os.Chmod(s.Dir, 0o755); err != nil {
		t.Fatal(err)
	}
	return s
}

// listTestVariables returns the names in the output of env whose values start with "value-".
func listTestVariables(output string) string {
	var names []string
	for line := range strings.Lines(output) {
		if name, _, found := strings.Cut(line, "=value-"); found {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

func TestSecretsStayWithTheDaemon(t *testing.T) {
	t.Parallel()
	const config = `
env_file = "daemon.env"
web = { listen = "127.0.0.1:0", token = "${TOKEN}" }
pool.a = { url = "postgres://app@127.0.0.1:1/app", password = "${PASSWORD}" }
pool.b = { url = "${URL}" }
job.hook = { http = { url = "http://127.0.0.1:1/", headers = { Authorization = "${HEADER}", Accept-Language = "${LANG}" } } }
job.same = { command = "env", env = { RENAMED = "${GIVEN}" }, env_file = "child.env" }
job.other = { command = "env", user = "nobody" }
job.granted = { command = "env", user = "nobody", env = { PASSWORD = "${PASSWORD}" } }
process.probed = { command = "sleep 300", user = "nobody", ready = { command = 'test -z "$PASSWORD$TOKEN"' } }
`
	s := newSiteForOtherUsers(t, config)
	s.Write("daemon.env", "URL=mysql://app:${NESTED}@127.0.0.1:1/app\n")
	s.Write("child.env", "FILED=value-FILED\n")
	for name := range strings.FieldsSeq("TOKEN PASSWORD PGPASSWORD NESTED HEADER GIVEN FILED UNUSED LANG") {
		s.Env = append(s.Env, name+"=value-"+name)
	}
	expected := map[string]string{
		"same":    "FILED GIVEN HEADER LANG NESTED PASSWORD PGPASSWORD RENAMED UNUSED",
		"other":   "LANG UNUSED",
		"granted": "LANG PASSWORD UNUSED",
	}
	expectVariables := func() {
		t.Helper()
		for job, names := range expected {
			if actual := listTestVariables(s.Run("run", job)); actual != names {
				t.Errorf("job %s inherits %q, expected %q", job, actual, names)
			}
		}
	}
	expectVariables()

	const withheld = "does not inherit FILED, GIVEN, HEADER, NESTED, PASSWORD, PGPASSWORD;"
	if warnings := s.Expect(0, "check").Stderr; !strings.Contains(warnings, "job other: it runs as user nobody, and so "+withheld) || !strings.Contains(warnings, "no child inherits TOKEN") {
		t.Errorf("warnings of check: %s", warnings)
	}
	d := s.Serve()
	d.Await("config.warning", "job=other", "error~"+withheld)
	d.Await("config.warning", "process=probed", "error~"+withheld)
	d.Await("config.warning", "error~no child inherits TOKEN")
	d.Await("process.ready", "process=probed")
	expectVariables()

	d.Reload(config + `pool.c = { url = "redis://127.0.0.1:1", password = "${UNUSED}" }`)
	expected["other"], expected["granted"] = "LANG", "LANG PASSWORD"
	expectVariables()

	d.Reload(`job.other = { command = "env", user = "nobody" }`)
	expected = map[string]string{"other": "LANG"}
	expectVariables()
}

func TestUserIsFoundInAnyNameService(t *testing.T) {
	t.Parallel()
	s := newSiteForOtherUsers(t, `
job.user  = { command = "echo $HOME; /usr/bin/id -u; /usr/bin/id -G", user = "remote" }
job.group = { command = "/usr/bin/id -g", user = "nobody:staff2" }`)
	if libraries, _ := filepath.Glob("/usr/lib/*/libnss_wrapper.so"); libraries == nil {
		testkit.SkipMissing(t, "nss_wrapper", "libnss-wrapper")
	}
	s.Write("passwd", "remote:x:54321:54321::/home/remote:/bin/sh\n")
	s.Write("group", "remote:x:54321:\nstaff2:x:54322:remote\n")
	// Only the system's tools see this source, as they alone see LDAP beside a static binary.
	for _, tool := range []string{"getent", "id"} {
		s.Write("bin/"+tool, fmt.Sprintf("#!/bin/sh\nLD_PRELOAD=libnss_wrapper.so NSS_WRAPPER_PASSWD=%s NSS_WRAPPER_GROUP=%s exec /usr/bin/%s \"$@\"\n", s.Path("passwd"), s.Path("group"), tool))
		if err := os.Chmod(s.Path("bin/"+tool), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	s.Env = []string{"PATH=" + s.Path("bin") + ":" + os.Getenv("PATH")}
	s.Serve()
	if actual := s.Run("run", "user") + s.Run("run", "group"); actual != "/home/remote\n54321\n54321 54322\n54322\n" {
		t.Errorf("home, user id, group ids and chosen group = %q", actual)
	}
}

func TestEnvFileValueThatLibrariesReadDifferentlyIsNamed(t *testing.T) {
	t.Parallel()
	s := daemontest.NewSite(t, `env_file = ".env"`)
	s.Write(".env", "A=1\nB='${A}'\n")
	if warnings := s.Expect(0, "check").Stderr; !strings.Contains(warnings, ".env:2") {
		t.Errorf("warnings of check: %s", warnings)
	}
	s.Serve().Await("config.warning", "error~.env:2")
}
