package main

import "strings"

// A shape is one layout of the table. Each has the columns id, kind, views and url.
type shape struct {
	matches, trait string // as a row of the results says them
	keys           string
	// kind and url are SQL over i, the row's number.
	kind, url string
	urlLength int
}

var (
	usualShape = shape{
		matches: "80%", keys: "PRIMARY KEY (id)",
		kind: "i % 5", url: "concat('https://shop.example/images/goods/', i * 7919, '/original.jpg')", urlLength: 255,
	}
	// textKey is in no order that the rows were written in.
	textKey = shape{
		matches: "80%", trait: " with a key of text and a number", keys: "PRIMARY KEY (url, id), UNIQUE (id)",
		kind: "i % 5", url: "concat(i * 2654435761 % 30011, '.shop.example/goods')", urlLength: 255,
	}
	wideAndSparse = shape{
		matches: "2%", trait: " of 1 kB", keys: "PRIMARY KEY (id)",
		kind: "CASE WHEN i * 7919 % 1000 < 20 THEN 1 ELSE 0 END", url: "concat(i, '" + strings.Repeat("/segment", 125) + "')", urlLength: 1100,
	}
)

func (s shape) describe(rows int) string { return s.matches + " of " + plural(rows, "row") + s.trait }
