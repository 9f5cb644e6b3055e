package pool

import "testing"

func TestCheckVersion(t *testing.T) {
	for minimum, versions := range map[minVersion]map[string]bool{
		minPostgres: {"9.6.24": false, "11.22 (Debian 11.22-1)": false, "12.0": true, "19beta1": true},
		minMySQL:    {"5.6.51-log": false, "5.7.44": true, "8.0.11-TiDB-v7.5.0": true},
		minMariaDB:  {"5.5.68-MariaDB": false, "10.2.44-MariaDB": false, "10.11.6-MariaDB-0+deb12u1": true, "11.0.2-MariaDB": true},
	} {
		for version, isSupported := range versions {
			if err := minimum.checkVersion(version); (err == nil) != isSupported {
				t.Errorf("%s %s: got %v", minimum.product, version, err)
			}
		}
	}
}
