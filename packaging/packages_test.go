//go:build packages

package packaging

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/scheduld/scheduld/internal/daemontest"
	"github.com/scheduld/scheduld/internal/testkit"
)

// sh runs a script in dir, and returns its output.
func sh(t *testing.T, dir, script string, env ...string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

func runsTheExample(t *testing.T, binary, example string) {
	t.Helper()
	t.Setenv("TMPDIR", testkit.ShortTempDir(t))
	daemontest.Binary = binary
	d := daemontest.Serve(t, string(testkit.Must(os.ReadFile(example))))
	for _, job := range d.Status().Jobs {
		d.Await("job.finished", "job="+job.Name, "status=ok")
	}
	d.Stop()
}

func TestPackages(t *testing.T) {
	testkit.Program(t, "dpkg", "dpkg")
	testkit.Program(t, "rpm", "rpm")
	dir := t.TempDir()
	sh(t, "..", "packaging/build.sh 1.0.0; ARCHES=$(go env GOARCH) packaging/build.sh 1.0.1", "DIST="+dir)

	for arch, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		binary := testkit.Must(elf.Open(filepath.Join(dir, "scheduld-linux-"+arch)))
		if binary.Close(); binary.Machine != machine || binary.Section(".interp") != nil {
			t.Errorf("the binary for %s is for %v, or is not static", arch, binary.Machine)
		}
	}
	for _, list := range []string{"dpkg -c scheduld_1.0.0_arm64.deb", "rpm -qlp scheduld-1.0.0-1.aarch64.rpm"} {
		files := sh(t, dir, list)
		for _, want := range []string{"bin/scheduld", "system/scheduld.service", "user/scheduld.service", "scheduld.1.gz", "completions/scheduld", "/_scheduld", "scheduld.fish", "clients/Scheduld.php", "clients/scheduld.py", "clients/scheduld.cjs"} {
			if !strings.Contains(files, want+"\n") {
				t.Errorf("%s lacks %s", list, want)
			}
		}
	}
	if got := sh(t, dir, "rpm -qcp scheduld-1.0.0-1.x86_64.rpm"); !strings.HasSuffix(got, "/etc/scheduld/scheduld.toml\n") {
		t.Errorf("the configuration files are %q", got)
	}

	// The package's scripts would act on the host's own service.
	if _, err := os.Stat("/run/systemd/system"); err == nil {
		t.Skip("systemd runs here, so the package is not installed")
	}
	dpkg := `dpkg --root="$PWD/root" --log=/dev/null --force-not-root --force-script-chrootless `
	sh(t, dir, "mkdir -p root/var/lib/dpkg root/var/lib/scheduld;"+dpkg+"-i scheduld_1.0.0_$(go env GOARCH).deb")
	sh(t, dir, "root/usr/bin/scheduld check -c root/etc/scheduld/scheduld.toml")
	runsTheExample(t, dir+"/root/usr/bin/scheduld", dir+"/root/usr/share/scheduld/config.example.toml")

	sh(t, dir, "echo '# mine' >>root/etc/scheduld/scheduld.toml; echo state >root/var/lib/scheduld/kept")
	if got := sh(t, dir, dpkg+"-i scheduld_1.0.1_*.deb; root/usr/bin/scheduld version"); !strings.Contains(got, "scheduld v1.0.1") {
		t.Errorf("the upgrade gave %s", got)
	}
	sh(t, dir, dpkg+"-r scheduld; test ! -e root/usr/bin/scheduld; grep mine root/etc/scheduld/scheduld.toml; test -e root/var/lib/scheduld/kept")
}

func TestACloneRunsTheExample(t *testing.T) {
	dir := t.TempDir()
	sh(t, "..", `git clone -q "file://$PWD" "$CLONE"; cd "$CLONE"; go build -o scheduld ./cmd/scheduld`, "CLONE="+dir)
	runsTheExample(t, dir+"/scheduld", dir+"/config.example.toml")
}
