package ipc

import "fmt"

// An Error is the error of a reply.
type Error struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }

// The codes that the hub gives. A worker may use its own.
const (
	CodeBadMessage     = "bad_message"
	CodeTooLarge       = "too_large"
	CodeUnknownOp      = "unknown_op"
	CodeUnknownAddress = "unknown_address"
	CodeNotRunning     = "not_running"
	CodeQueueFull      = "queue_full"
	CodeLimit          = "limit"
	CodeWouldDeadlock  = "would_deadlock"
	CodeTimeout        = "timeout"
	CodeWorkerDied     = "worker_died"
	CodeFailed         = "failed"
)

// Errorf returns an [Error] with that code.
func Errorf(code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// orNil keeps a nil *Error from becoming an error that is not nil.
func (e *Error) orNil() error {
	if e == nil {
		return nil
	}
	return e
}
