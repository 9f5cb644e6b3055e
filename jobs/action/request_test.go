package action

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"strings"
	"testing"
)

func TestLimitsOfARequest(t *testing.T) {
	list := func(key, item string, n int) string {
		return fmt.Sprintf(`{%q:[%s%s]}`, key, strings.Repeat(item+",", n-1), item)
	}
	for request, want := range map[string]string{
		list("args", "0", maxRequestValues):                 "<nil>",
		list("args", "0", maxRequestValues+1):               "over 1000000 values",
		list("commands", "[0]", maxRequestValues/2+1):       "over 1000000 values",
		list("statements", "{}", maxStatements):             "<nil>",
		list("statements", "{}", maxStatements+1):           "over 50000 statements",
		list("args", `"`+strings.Repeat(",", 2<<20)+`"`, 1): "<nil>",
	} {
		if err := json.Unmarshal([]byte(request), new(poolRequest)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%.30s: got %v, want %s", request, err, want)
		}
	}
}

func TestOnlyTheFirstParallelFailuresAreNamed(t *testing.T) {
	failures := make([]error, 1000)
	for i := range failures[1:] {
		failures[i+1] = errors.New("no")
	}
	if got := describeFailures(failures).Error(); !strings.HasPrefix(got, "statement 2: no; ") || !strings.HasSuffix(got, "statement 11: no; and 989 more") {
		t.Error(got)
	}
}

func FuzzNumbersKeepTheirDigits(f *testing.F) {
	for _, seed := range []string{"0", "-0", "0.1", "1e3", "18446744073709551615", "18446744073709551616", "1234567890123456789.25", "1e999", "1e-999", "3e-324", "9007199254740993e0"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var number json.Number
		_, exponent, _ := strings.Cut(strings.ToLower(text), "e")
		if json.Unmarshal([]byte(text), &number) != nil || string(number) != text || len(exponent) > 4 {
			t.Skip()
		}
		args, err := decodeArgs([]json.RawMessage{[]byte(text)}, sqlArg)
		if err != nil {
			t.Fatal(err)
		}
		want, _ := new(big.Rat).SetString(text)
		if got, _ := new(big.Rat).SetString(fmt.Sprint(args[0])); got.Cmp(want) != 0 {
			t.Fatalf("%s became %v", text, args[0])
		}
	})
}

func FuzzNoFailedRowIsOverlooked(f *testing.F) {
	for _, seed := range []string{`"ok"`, `{"failed":0}`, `{"failed":null}`, `{"failed":3}`, `{"failed":[{"index":3,"error":"no"}]}`, `{"failed":[{"error":"no"},null]}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, reply []byte) {
		var fields map[string]any
		if json.Unmarshal(reply, &fields) != nil {
			fields = nil
		}
		failures, err := failedRows(reply)
		switch listed := fields["failed"].(type) {
		case nil:
		case []any:
			if err == nil && len(failures) != len(listed) {
				t.Fatalf("got %v", failures)
			}
		default:
			if err == nil && listed != 0.0 {
				t.Fatalf("%v passed for no failure", listed)
			}
		}
	})
}
