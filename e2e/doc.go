// Package e2e tests the real binary from the outside, as its users meet it.
package e2e
