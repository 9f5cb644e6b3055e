package importers

import "regexp"

// A Kind is a kind of file that people may hand to the wrong importer.
type Kind struct {
	telltale *regexp.Regexp
	wayOut   string
}

// The kinds, each known by a line that the others cannot hold.
var (
	Crontab = Kind{
		regexp.MustCompile(`^\s*(@[a-z]+|[\d*][\d*,/-]*\s+[\d*][\d*,/-]*(\s+[\w*?,/-]+){3})\s+\S`),
		`this is a line of a crontab: use "scheduld import crontab"`,
	}
	Supervisord = Kind{
		regexp.MustCompile(`^\s*\[((program|fcgi-program|eventlistener|group|rpcinterface):.*|supervisord|supervisorctl|include|(unix|inet)_http_server)\]`),
		`this is a section of a supervisord file: use "scheduld import supervisord"`,
	}
	Scheduld = Kind{
		regexp.MustCompile(`^\s*\[(job|process|pool)\.[\w-]+\]`),
		`this is scheduld's own format, and needs no import: use "scheduld check -c FILE"`,
	}
)

// In reports whether the source has a line of this kind, and where.
func (k Kind) In(source Source) (Place, bool) {
	for at, line := range source.Lines() {
		if k.telltale.MatchString(line) {
			return at, true
		}
	}
	return Place{}, false
}

// RefuseAs fails the import if the source is of one of those kinds, and reports whether it is.
func (r *Report) RefuseAs(source Source, kinds ...Kind) bool {
	for _, kind := range kinds {
		if at, found := kind.In(source); found {
			r.Failf(at, "%s", kind.wayOut)
			return true
		}
	}
	return false
}
