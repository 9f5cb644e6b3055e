package supervisord

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/scheduld/scheduld/internal/config"
	"github.com/scheduld/scheduld/internal/importers"
)

const includeSection = "include"

// load parses a source and those that it includes.
func (c *converter) load(source importers.Source) {
	if !c.isNew(source.Path) || !c.fits(source) {
		return
	}
	_, recognised := importers.Supervisord.In(source)
	if !recognised && c.RefuseAs(source, importers.Crontab, importers.Scheduld) {
		return
	}
	file, here := &ini{byName: map[string]*section{}}, filepath.Dir(source.Path)
	file.parse(source, here, &c.Report)
	if !recognised && len(file.sections) > 0 {
		c.Failf(file.sections[0].at, "supervisord knows none of this file's sections: name a file with [program:NAME] sections")
	}
	c.files = append(c.files, file)

	include := c.newReader(file.byName[includeSection])
	patterns, matched := include.section.option("files"), 0
	for pattern := range strings.FieldsSeq(include.text("files", "")) {
		if !filepath.IsAbs(pattern) {
			pattern = filepath.Join(here, pattern)
		}
		paths := glob(pattern)
		if matched += len(paths); matched > importers.MaxFiles {
			c.Stopf(patterns.at, "files: matches over %d files: narrow the patterns", importers.MaxFiles)
			return
		}
		if len(paths) == 0 {
			c.Notef(patterns.at, "no file here matches %s: if supervisord finds any, import on its host, or name them too", pattern)
		}
		for _, path := range paths {
			c.include(file, path)
		}
	}
}

func (c *converter) include(file *ini, path string) {
	if c.Stopped() || !c.isNew(path) {
		return
	}
	source, err := importers.Read(path)
	if err != nil {
		c.Failf(file.byName[includeSection].at, "%v", err)
		return
	}
	if !c.fits(source) {
		return
	}
	before := file.byName[includeSection].option("files")
	file.parse(source, filepath.Dir(path), &c.Report)
	if nested := file.byName[includeSection].option("files"); nested != before {
		c.Notef(nested.at, "supervisord follows no [include] in an included file, nor does the import: name those files too if you want them")
	}
}

func (c *converter) fits(source importers.Source) bool {
	if tooMuch, ok := errors.AsType[config.Problems](c.quota.Take(source)); ok {
		c.Stopf(importers.Place{File: source.Name}, "%s", tooMuch[0].Message)
	}
	return !c.Stopped()
}

// isNew reports whether this is the first call for a file, under whatever name.
func (c *converter) isNew(path string) bool {
	info, err := os.Stat(path)
	if err != nil {
		return true
	}
	if slices.ContainsFunc(c.seen, func(other os.FileInfo) bool { return os.SameFile(info, other) }) {
		return false
	}
	c.seen = append(c.seen, info)
	return true
}

// glob finds the files that Python's does, whose wildcards pass over hidden ones.
func glob(pattern string) []string {
	paths, _ := config.Glob(strings.ReplaceAll(pattern, "[!", "[^")) // a bad pattern matches nothing
	return slices.DeleteFunc(paths, func(path string) bool {
		info, err := os.Stat(path)
		return err != nil || !info.Mode().IsRegular()
	})
}
