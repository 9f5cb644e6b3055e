// Package backoff computes the growing delays between retries and between polls.
package backoff

import "time"

// Doubling is a series of delays that starts at First and doubles up to Max.
type Doubling struct{ First, Max time.Duration }

// Delay returns the nth delay, counted from 0.
func (d Doubling) Delay(n int) time.Duration {
	if d.First > d.Max>>n {
		return d.Max
	}
	return d.First << n
}
