package ipc

import "time"

const (
	// MaxLine is the most bytes in one message, without its newline.
	MaxLine = 16 << 20
	// MaxData leaves room in a line for the envelope that the hub writes.
	MaxData = MaxLine - 1<<10
	// MaxConcurrency is the most tasks that one worker may take at once.
	MaxConcurrency = 1024
	// MaxRequests is the most requests of one worker that may await their replies.
	MaxRequests = 1024

	// MaxQueuedTasks is the most tasks that may wait for one process.
	MaxQueuedTasks = 10_000
	// MaxQueuedBytes is the most memory that waiting tasks and messages may take, for one process.
	MaxQueuedBytes = 64 << 20

	// MaxBacklog is how far a worker may fall behind in reading. Past it, those
	// who send it messages wait; once it has read nothing for [DeafAfter], their
	// messages are dropped.
	MaxBacklog = 8 << 20
	// DeafAfter is how long a worker with a full backlog may read nothing.
	DeafAfter = 3 * time.Second

	// DefaultTaskTimeout applies to a worker's task that names no timeout.
	DefaultTaskTimeout = time.Minute
	// DefaultAckTimeout is how long a broadcast waits for acknowledgements.
	DefaultAckTimeout = 5 * time.Second
	// MessageLifetime is how long a message waits for an instance that is starting.
	MessageLifetime = time.Minute

	// maxReplyBacklog is where the hub stops reading a worker that does not read its replies.
	maxReplyBacklog = 4 * MaxBacklog
	maxIDLength     = 128
)
