package config

import (
	"cmp"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// A value type reads itself from a node, and reports to it what is wrong.
type value interface {
	decode(n node, tag reflect.StructTag)
	schema() schema
}

// decodeTable reads a table into one of the structs of keys. Unlike the TOML
// library's decoder, it goes on after an error.
func decodeTable[T any](n node) *T {
	keys := new(T)
	decode(n, reflect.ValueOf(keys).Elem(), "")
	return keys
}

func decode(n node, dst reflect.Value, tag reflect.StructTag) {
	if custom, ok := reflect.TypeAssert[value](dst.Addr()); ok {
		custom.decode(n, tag)
		return
	}
	switch dst.Kind() {
	case reflect.String:
		dst.SetString(decodeString(n, tag))
	case reflect.Bool:
		b, _ := expect[bool](n, "true or false, without quotes")
		dst.SetBool(b)
	case reflect.Int:
		dst.SetInt(decodeInt(n, tag))
	case reflect.Pointer:
		dst.Set(reflect.New(dst.Type().Elem()))
		decode(n, dst.Elem(), tag)
	case reflect.Slice:
		list, _ := expect[items](n, "an array in [brackets]")
		if tooMany(n, len(list)) {
			return
		}
		dst.Set(reflect.MakeSlice(dst.Type(), len(list), len(list)))
		for i := range list {
			decode(n.item(i), dst.Index(i), tag)
		}
	case reflect.Map:
		table, _ := expect[entries](n, `a table such as { NAME = "value" }`)
		if tooMany(n, len(table)) {
			return
		}
		dst.Set(reflect.MakeMap(dst.Type()))
		for key := range table {
			item := reflect.New(dst.Type().Elem()).Elem()
			decode(n.at(key), item, tag)
			dst.SetMapIndex(reflect.ValueOf(key), item)
		}
	case reflect.Struct:
		decodeStruct(n, dst)
	default:
		panic("config: no key can be a " + dst.Type().String())
	}
}

func tooMany(n node, count int) bool {
	if count > maxItems {
		n.failf("has over %d entries: use fewer", maxItems)
	}
	return count > maxItems
}

func decodeStruct(n node, dst reflect.Value) {
	shape := shapeOf(dst.Type())
	dst.Set(shape.defaults)
	table, _ := expect[entries](n, "a table")
	for key := range table {
		if field, known := shape.fields[key]; known {
			decode(n.at(key), dst.FieldByIndex(field.Index), field.Tag)
		} else if !n.doc.stopped {
			n.at(key).failf("unknown key%s", adviseOnKey(n, key, shape.keys))
		}
	}
}

func adviseOnKey(table node, key string, known []string) string {
	if _, isSetting := shapeOf(reflect.TypeFor[fileKeys]()).fields[key]; isSetting && len(table.path) > 0 {
		return " here: move it to the top of the file, above the first [table]"
	}
	return cmp.Or(Suggest(cmp.Or(foreignKeys[key], key), known), ": remove it, or look it up in the configuration reference")
}

// foreignKeys are other tools' words for ours. By its spelling, autorestart would pass for autostart.
var foreignKeys = map[string]string{
	"autorestart": "restart", "numprocs": "count", "directory": "dir", "environment": "env", "stopwaitsecs": "stop_timeout",
	"startsecs": "start_time", "stdout_logfile": "log_file", "depends_on": "needs", "schedule": "cron",
}

// expect names the type that it found, never the value, which may be a secret.
func expect[T any](n node, what string) (T, bool) {
	got, ok := n.value.(T)
	if !ok || n.value == unreadable {
		n.failf("must be %s, not %s", what, typeName(n.value))
		return *new(T), false
	}
	return got, true
}

func typeName(v any) string {
	switch v.(type) {
	case string:
		return "a string"
	case bool:
		return "true or false"
	case int64:
		return "a number"
	case float64:
		return "a fraction"
	case items:
		return "an array"
	case entries:
		return "a table"
	}
	return "a date or time"
}

func decodeString(n node, tag reflect.StructTag) string {
	text, ok := expect[string](n, `a string in "quotes"`)
	if allowed := strings.Fields(tag.Get("enum")); ok && len(allowed) > 0 && !slices.Contains(allowed, text) {
		n.failf("cannot be %q: use one of %s", text, strings.Join(allowed, ", "))
	}
	if strings.Contains(text, "\x00") {
		n.failf("holds a NUL character: remove it")
	}
	return text
}

func decodeInt(n node, tag reflect.StructTag) int64 {
	number, ok := expect[int64](n, "a whole number, without quotes")
	if ok {
		checkBounds(n, number, tag, func(text string) (int64, error) { return strconv.ParseInt(text, 10, 64) })
	}
	return number
}

func checkBounds[T cmp.Ordered](n node, v T, tag reflect.StructTag, parse func(string) (T, error)) {
	if least := tag.Get("min"); least != "" {
		if limit, _ := parse(least); v < limit {
			n.failf("is too small: use %s or more", least)
		}
	}
	if most := tag.Get("max"); most != "" {
		if limit, _ := parse(most); v > limit {
			n.failf("is too large: use %s or less", most)
		}
	}
}
