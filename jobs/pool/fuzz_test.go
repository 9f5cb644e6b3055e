package pool

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/scheduld/scheduld/jobs/pool/sqltext"
)

// Nothing here connects: a URL is only parsed.
func FuzzURLsShowNoPassword(f *testing.F) {
	const secret = "hunter2"
	for _, seed := range [][3]string{
		{"", "", "/db"}, {"12/", "", "/db"}, {"12?", "", ""}, {"a@", "?b", "/db"}, {"a@", "/b?c=", "/0"}, {"a@?", "=1", ""}, {"%zz", "#", ""},
		{"", "", "/db?tls=true&tls_ca=a%20b&socket=s"}, {"", "", "/1?sslrootcert=system&charset=utf8,latin1"},
	} {
		f.Add(seed[0], seed[1], seed[2])
	}
	f.Fuzz(func(t *testing.T, before, after, rest string) {
		if strings.Contains(rest, secret) {
			t.Skip()
		}
		password := before + secret + after
		for _, scheme := range []string{"mysql", "postgres", "redis", "rediss"} {
			c := Config{Name: "a", URL: scheme + "://u:" + password + "@h:1" + rest}
			s, err := c.server()
			if shown := fmt.Sprint(c, err, s.identity); strings.Contains(shown, secret) {
				t.Fatalf("%q shows as %s", c.URL, shown)
			}
			if moved := c.InDir("/a b&c"); err == nil && len(moved.URL) <= maxURLSize && (moved.Validate() != nil || moved.InDir("/d") != moved) {
				t.Fatalf("%q became %q: %v", c.URL, moved.URL, moved.Validate())
			}
			c.URL = (&url.URL{Scheme: scheme, User: url.UserPassword("u", password), Host: "h:1"}).String()
			if e, err := c.endpoint(); err != nil || e.password != password {
				t.Fatalf("%q has the password %q: %v", c.URL, e.password, err)
			}
		}
	})
}

func FuzzValuesAreExact(f *testing.F) {
	f.Add([]byte(""), int64(0), 0.0)
	f.Add([]byte("é\"\\\x00\n"), int64(1<<53+1), 1e-320)
	f.Add([]byte("\\x\xff"), int64(math.MinInt64), math.Inf(-1))
	f.Fuzz(func(t *testing.T, data []byte, n int64, x float64) {
		data = append([]byte{}, data...)
		var binary any = map[string]any{"base64": strings.Trim(string(mustMarshal(t, data)), `"`)}
		text, integer, float := binary, any(float64(n)), any(x)
		if utf8.Valid(data) {
			text = string(data)
		}
		if n < -1<<53 || n > 1<<53 {
			integer = strconv.FormatInt(n, 10)
		}
		if math.IsNaN(x) || math.IsInf(x, 0) {
			float = fmt.Sprint(x)
		}
		for _, c := range []struct{ arg, inJSON any }{{nil, nil}, {data, binary}, {string(data), text}, {n, integer}, {x, float}} {
			v := formatValue(nil, c.arg)
			var got any
			if err := json.Unmarshal(v.AppendJSON(nil), &got); err != nil || !reflect.DeepEqual(got, c.inJSON) {
				t.Fatalf("%#v is %s in JSON: %v", c.arg, v.AppendJSON(nil), err)
			}
			if fmt.Sprintf("%#v", v.Arg()) != fmt.Sprintf("%#v", c.arg) {
				t.Fatalf("%#v comes back as %#v", c.arg, v.Arg())
			}
		}
		var escaped []byte
		for _, c := range data {
			switch {
			case c == '\\':
				escaped = append(escaped, `\\`...)
			case c < ' ' || c > '~':
				escaped = fmt.Appendf(escaped, `\%03o`, c)
			default:
				escaped = append(escaped, c)
			}
		}
		if !bytes.Equal(decodeBytea(escaped), data) || !bytes.Equal(decodeBytea(fmt.Appendf(nil, `\x%x`, data)), data) {
			t.Fatalf("the bytea %q is misread", data)
		}
	})
}

func mustMarshal(t *testing.T, value any) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func FuzzTuplesStayValues(f *testing.F) {
	f.Add([]byte("12"), []byte("a ? -- b"))
	f.Add([]byte("1), (2"), []byte(`\'), ('`))
	f.Fuzz(func(t *testing.T, a, b []byte) {
		row := []Value{{Integer, a}, {Text, b}, {Binary, b}}
		s := Statement{SQL: "?", Args: []any{Tuples{row}}}.spelledOut(true)
		var got []string
		for token := range sqltext.MySQL.Tokens(s.SQL) {
			switch token.Class {
			case sqltext.Parameter:
				got, s.Args = append(got, fmt.Sprint(s.Args[0])), s.Args[1:]
			case sqltext.Word:
				got = append(got, fmt.Sprint(Value{Integer, []byte(token.Text)}.Arg()))
			case sqltext.String:
				got = append(got, token.Text[1:len(token.Text)-1])
			default:
				got = append(got, token.Text)
			}
		}
		if want := []string{"(", fmt.Sprint(row[0].Arg()), ",", string(b), ",", fmt.Sprint(row[2].Arg()), ")"}; !reflect.DeepEqual(got, want) || len(s.Args) > 0 {
			t.Fatalf("%q reads as %q", s.SQL, got)
		}
	})
}
