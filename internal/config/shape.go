package config

import (
	"reflect"
	"sync"
)

// A shape is what the tags of a struct in keys.go say.
type shape struct {
	keys     []string
	fields   map[string]reflect.StructField
	defaults reflect.Value
}

var shapes sync.Map // reflect.Type to *shape

func shapeOf(t reflect.Type) *shape {
	if known, ok := shapes.Load(t); ok {
		return known.(*shape)
	}
	s := &shape{fields: map[string]reflect.StructField{}, defaults: reflect.New(t).Elem()}
	for _, field := range reflect.VisibleFields(t) {
		if key := field.Tag.Get("key"); key != "" {
			s.keys, s.fields[key] = append(s.keys, key), field
		}
		if fallback := defaultOf(field); fallback != nil {
			decode(node{value: fallback}, s.defaults.FieldByIndex(field.Index), field.Tag)
		}
	}
	shapes.Store(t, s)
	return s
}

// defaultOf returns nil for a key that has none.
func defaultOf(field reflect.StructField) any {
	text := field.Tag.Get("default")
	if text == "" {
		return nil
	}
	value := parseValue(text)
	if value == nil {
		panic("config: the default of " + field.Name + " is not TOML")
	}
	return value
}
