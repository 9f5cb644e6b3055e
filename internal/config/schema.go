package config

import (
	"maps"
	"reflect"
	"strconv"
	"strings"
)

type schema = map[string]any

// Schema returns the JSON Schema of a configuration file, for editors. It says
// what each key may hold; how keys go together, only loading checks.
func Schema() map[string]any {
	root := schemaOf(reflect.TypeFor[fileKeys](), "")
	root["$schema"], root["title"] = "http://json-schema.org/draft-07/schema#", "scheduld configuration"
	return root
}

func schemaOf(t reflect.Type, tag reflect.StructTag) schema {
	if custom, ok := reflect.TypeAssert[value](reflect.New(t)); ok {
		return custom.schema()
	}
	switch t.Kind() {
	case reflect.String:
		if allowed := strings.Fields(tag.Get("enum")); len(allowed) > 0 {
			return schema{"type": "string", "enum": allowed}
		}
		return schema{"type": "string"}
	case reflect.Bool:
		return schema{"type": "boolean"}
	case reflect.Int:
		s := schema{"type": "integer"}
		for name, keyword := range map[string]string{"min": "minimum", "max": "maximum"} {
			if limit, err := strconv.Atoi(tag.Get(name)); err == nil {
				s[keyword] = limit
			}
		}
		return s
	case reflect.Pointer:
		return schemaOf(t.Elem(), tag)
	case reflect.Slice:
		return schema{"type": "array", "items": schemaOf(t.Elem(), tag)}
	case reflect.Map:
		return schema{"type": "object", "additionalProperties": schemaOf(t.Elem(), tag)}
	default:
		return tableSchema(t)
	}
}

func tableSchema(t reflect.Type) schema {
	properties := schema{}
	for key, field := range shapeOf(t).fields {
		property := schema{"description": field.Tag.Get("doc")}
		if fallback := defaultOf(field); fallback != nil {
			property["default"] = plain(fallback)
		}
		maps.Copy(property, schemaOf(field.Type, field.Tag))
		properties[key] = property
	}
	return schema{"type": "object", "properties": properties, "additionalProperties": false}
}

func (*section[T]) schema() schema {
	return schema{"type": "object", "propertyNames": schema{"pattern": validName.String()}, "additionalProperties": tableSchema(reflect.TypeFor[T]())}
}

func (*oneOrMore) schema() schema {
	return schema{"type": []string{"string", "array"}, "items": schema{"type": "string"}}
}

func (c *commandLine) schema() schema { return c.words.schema() }
func (*scalar) schema() schema        { return schema{"type": []string{"string", "number", "boolean"}} }
func (*span) schema() schema {
	return schema{"type": "string", "pattern": `^([0-9.]+(ns|us|µs|ms|s|m|h|d))+$`}
}
func (*size) schema() schema {
	return schema{"type": "string", "pattern": `^[0-9.]+ ?([KMGTkmgt]i?[Bb]?|[Bb])$`}
}
func (*signal) schema() schema        { return schema{"type": []string{"string", "integer"}} }
func (*umask) schema() schema         { return schema{"type": []string{"string", "integer"}} }
func (*instant) schema() schema       { return schema{"type": "string"} }
func (*jsonValue) schema() schema     { return schema{} }
func (*number) schema() schema        { return schema{"type": "number", "minimum": 0} }
func (*redisCommands) schema() schema { return schema{"type": "array", "minItems": 1} }
