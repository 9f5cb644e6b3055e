// Package conformance holds every client to the same behaviour, against the real daemon.
//
// Each language has one worker that performs steps: the data of a task or a
// message is {"do": NAME, …}. The tests compose steps, and know no language.
package conformance
