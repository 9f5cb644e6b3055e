package main

import (
	"bytes"
	"fmt"
	"strings"
)

var importCases = []benchCase{
	{"import", func(r *rig) { importCrontab(r, manyJobs) }},
	{"import/sizes", atSizes(importCrontab, 100, 1000)},
	{"import/supervisord", atSizes(importSupervisord, 100, 1000, 10_000)},
}

func importCrontab(r *rig, n int) {
	took := timeImport(r, "crontab", "[job.", n, func(i int) string {
		return fmt.Sprintf("%s cd /srv/app && php artisan report --tenant=%d >/dev/null 2>&1\n", distantCron(i), i)
	})
	r.report("Import "+count(n)+" crontab lines", seconds, took, limit(1).onlyIf(n == manyJobs))
}

func importSupervisord(r *rig, n int) {
	took := timeImport(r, "supervisord", "[process.", n, func(i int) string {
		return fmt.Sprintf("[program:queue-%d]\ncommand=php artisan queue:work --name=%%(program_name)s\ndirectory=/srv/app\n"+
			"environment=TENANT=\"%[1]d\",MODE=live\nstopwaitsecs=60 ; long jobs\nautorestart=true\n\n", i)
	})
	r.report("Import "+count(n)+" supervisord programs", seconds, took, noTarget)
}

// timeImport takes a file's format, what begins each table that it becomes, and the text of its entries.
func timeImport(r *rig, format, tableStart string, n int, entry func(i int) string) []figure {
	var text strings.Builder
	for i := range n {
		text.WriteString(entry(i))
	}
	file := r.tempFile(format, text.String())
	return r.race(5, contender{ours, func() sample {
		var config []byte
		took := timed(func() { config = r.output(r.scheduld, "import", format, file) })
		verify("the number of tables", bytes.Count(config, []byte(tableStart)), n)
		return sample{"time": took}
	}}, r.bareStart("time")).of("time")
}
