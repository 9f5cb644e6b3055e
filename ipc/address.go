package ipc

import "strconv"

// An Address names one instance of a process.
type Address struct {
	Process  string
	Instance int
}

// String returns "NAME/INDEX".
func (a Address) String() string { return a.Process + "/" + strconv.Itoa(a.Instance) }
