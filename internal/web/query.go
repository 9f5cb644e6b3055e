package web

import (
	"maps"
	"net/http"
	"net/url"
	"strconv"
)

// A query says what a view shows. It never holds the token.
type query struct{ url.Values }

func queryOf(r *http.Request) query {
	values := r.URL.Query()
	values.Del("token")
	return query{values}
}

// Link returns the URL of the same view with some keys set, or with "" removed.
func (q query) Link(keysAndValues ...string) string {
	values := url.Values{}
	maps.Copy(values, q.Values)
	for i := 0; i+1 < len(keysAndValues); i += 2 {
		values.Set(keysAndValues[i], keysAndValues[i+1])
	}
	maps.DeleteFunc(values, func(key string, _ []string) bool { return values.Get(key) == "" })
	if len(values) == 0 {
		return "./"
	}
	return "./?" + values.Encode()
}

// Login returns the URL that logs in, and then leads to this view.
func (q query) Login() string { return "login?" + q.Encode() }

const pageSize = 30

// A paged list is the part of a list that is shown.
type paged[T any] struct {
	Rows []T
	// First and Last count from 1.
	First, Last, Total int
	// Previous and Next are URLs, if there is such a page.
	Previous, Next string
}

// paginate takes the page that q has under key, or the nearest that exists. Key is the id of its section too.
func paginate[T any](all []T, q query, key string) paged[T] {
	number, _ := strconv.Atoi(q.Get(key))
	pages := (len(all) + pageSize - 1) / pageSize
	number = max(1, min(number, pages))
	from, to := (number-1)*pageSize, min(number*pageSize, len(all))
	p := paged[T]{Rows: all[from:to], First: from + 1, Last: to, Total: len(all)}
	if number > 1 {
		p.Previous = q.Link(key, strconv.Itoa(number-1)) + "#" + key
	}
	if number < pages {
		p.Next = q.Link(key, strconv.Itoa(number+1)) + "#" + key
	}
	return p
}
