package main

import (
	"encoding/json"
	"fmt"
	"strings"
)

// A payload is the data of a message or a task.
type payload struct{ name, json string }

var (
	usualPayload  = textPayload(100)
	otherPayloads = []payload{textPayload(10), textPayload(1000), textPayload(10_000), nestedPayload()}
)

// textPayload has that many bytes with its quotes.
func textPayload(bytes int) payload {
	return payload{count(bytes) + " bytes", `"` + strings.Repeat("x", bytes-2) + `"`}
}

func nestedPayload() payload {
	type object = map[string]any
	var items []object
	for i := range 10 {
		items = append(items, object{
			"sku": 7919 * i, "title": fmt.Sprintf("Thé \"%d\" 绿茶\n", i), "price": float64(i) + 0.25,
			"tags": []any{"tea", i%2 == 0, nil}, "size": object{"grams": 50 * i},
		})
	}
	return payload{"1 kB of nested data", string(must(json.Marshal(object{"order": object{"items": items}})))}
}
