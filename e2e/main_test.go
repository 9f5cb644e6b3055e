package e2e

import (
	"testing"

	"github.com/scheduld/scheduld/internal/daemontest"
	"github.com/scheduld/scheduld/internal/dbtest"
)

func TestMain(m *testing.M) {
	defer dbtest.CloseShared()
	daemontest.Main(m)
}
