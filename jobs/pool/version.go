package pool

import (
	"fmt"
	"slices"
)

// A minVersion is the oldest supported release of a product.
type minVersion struct {
	product      string
	major, minor int
}

var (
	minPostgres = minVersion{"PostgreSQL", 12, 0} // the first that prints the shortest exact floats
	minMySQL    = minVersion{"MySQL", 5, 7}
	minMariaDB  = minVersion{"MariaDB", 10, 3}
)

// checkVersion takes the version as the server reports it, such as "15.4 (Debian)" or "18beta1".
func (m minVersion) checkVersion(version string) error {
	var major, minor int
	fieldCount, _ := fmt.Sscanf(version, "%d.%d", &major, &minor)
	if fieldCount > 0 && slices.Compare([]int{major, minor}, []int{m.major, m.minor}) < 0 {
		return fmt.Errorf("server version %s is not supported: upgrade to %s %d.%d or later", version, m.product, m.major, m.minor)
	}
	return nil
}
