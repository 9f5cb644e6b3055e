// Package examples tests that each folder beside it runs as it is.
package examples
