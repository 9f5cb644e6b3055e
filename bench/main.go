// Command bench runs scheduld and its peers on the same work, and prints the
// ratios against the project's targets. README.md says how each case is measured.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

type options struct {
	quick, worst                 bool
	saved                        []string
	jsonFile, plotFile, pageFile string
}

func main() {
	var o options
	flag.BoolVar(&o.quick, "quick", false, "use small sizes and few rounds, to see that the cases work")
	flag.Func("from", "start from the results in this `file`, and run only what PATTERN picks; a later file or run replaces a case", func(path string) error {
		o.saved = append(o.saved, path)
		return nil
	})
	flag.BoolVar(&o.worst, "worst", false, "print the rows by their distance from the target, or else from the peer or floor")
	flag.StringVar(&o.jsonFile, "json", "", "also write the results to this `file`")
	flag.StringVar(&o.plotFile, "plot", "", "also draw them, as SVG, in this `file`")
	flag.StringVar(&o.pageFile, "page", "", "also write the tables between the markers of this Markdown `file`")
	flag.Usage = usage
	flag.Parse()
	pattern, err := regexp.Compile(flag.Arg(0))
	cases := slices.DeleteFunc(allCases(), func(c benchCase) bool {
		return err != nil || !pattern.MatchString(c.name) || c.name == soak && flag.Arg(0) != soak
	})
	if len(cases) == 0 || flag.NArg() > 1 {
		usage()
		os.Exit(2)
	}
	if len(o.saved) > 0 && flag.NArg() == 0 {
		cases = nil
	}
	if err := attempt(func() { o.run(cases) }); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func usage() {
	fmt.Fprintln(os.Stderr, "Usage: go run -C bench . [FLAG]... [PATTERN]")
	flag.PrintDefaults()
	fmt.Fprintln(os.Stderr, "PATTERN is a regular expression that picks from these cases:")
	for _, c := range allCases() {
		fmt.Fprintln(os.Stderr, " ", c.name)
	}
}

func (o options) run(cases []benchCase) {
	var all results
	for _, path := range o.saved {
		all.merge(decode[results](must(os.ReadFile(path))))
	}
	if o.pageFile != "" {
		aroundTables(o.pageFile) // a page without markers fails now, not after the run
	}
	var failed error
	if len(cases) > 0 {
		var measured results
		measured, failed = measure(cases, o.quick)
		all.merge(measured)
	}
	if o.worst {
		fmt.Print(all.worstFirst())
	} else {
		fmt.Print(all.markdown())
	}
	if o.jsonFile != "" {
		all.writeJSON(o.jsonFile)
	}
	if o.plotFile != "" {
		all.writePlot(o.plotFile)
	}
	if o.pageFile != "" {
		all.writePage(o.pageFile)
	}
	check(failed)
}

// measure goes on after a case that fails.
func measure(cases []benchCase, quick bool) (results, error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	// Orphans come to us, so that none can outlive its case.
	check(unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))

	r := &rig{ctx: ctx, quick: quick, versions: map[string]string{}}
	defer r.cleanUpTo(0)
	all := r.newResults()
	r.build()
	var failures []error
	for _, c := range cases {
		if ctx.Err() != nil {
			break
		}
		start := time.Now()
		rows, err := r.runCase(c)
		all.Rows = append(all.Rows, rows...)
		fmt.Fprintf(os.Stderr, "%-24s %5.1f s\n", c.name, time.Since(start).Seconds())
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", c.name, err))
		}
	}
	return all, errors.Join(append(failures, ctx.Err())...)
}
