package systemd

import (
	"os"
	"regexp"
	"testing"
)

// With User= set, systemd turns NoNewPrivileges on for each of these, which breaks sudo and sendmail.
var impliesNoNewPrivileges = regexp.MustCompile(`(?m)^(NoNewPrivileges|DynamicUser|LockPersonality|MemoryDenyWriteExecute|PrivateDevices|` +
	`Protect(Clock|Hostname|Kernel\w+)|Restrict(AddressFamilies|Namespaces|Realtime|SUIDSGID)|SystemCall\w+)=.*`)

func TestUnitKeepsSetuidProgramsWorking(t *testing.T) {
	unit, err := os.ReadFile("scheduld.service")
	if settings := impliesNoNewPrivileges.FindAll(unit, -1); err != nil || settings != nil {
		t.Errorf("settings that imply NoNewPrivileges: %q; error: %v", settings, err)
	}
}
