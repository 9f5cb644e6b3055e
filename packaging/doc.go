// Package packaging holds what build.sh makes packages from. Its tests take
// minutes, and run with: go test -tags packages -timeout 30m ./packaging
package packaging
