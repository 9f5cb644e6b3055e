package pool

import (
	"context"
	"time"
)

type (
	borrowerKey   struct{}
	urgentKey     struct{}
	idleLimitKey  struct{}
	patienceKey   struct{}
	replyLimitKey struct{}
	holdingKey    struct{ budget *budget }
)

// WithBorrower names the one who uses pools with this context, for snapshots and errors.
func WithBorrower(ctx context.Context, who string) context.Context {
	return context.WithValue(ctx, borrowerKey{}, who)
}

// Urgently lets short work that must not queue, such as renewing a lease, use the
// reserved connection if the pool is full.
func Urgently(ctx context.Context) context.Context { return context.WithValue(ctx, urgentKey{}, true) }

// WithIdleLimit sets how long a background transaction may be idle before the
// server ends it. The default is a minute. MySQL rounds it up to seconds.
func WithIdleLimit(ctx context.Context, limit time.Duration) context.Context {
	return context.WithValue(ctx, idleLimitKey{}, limit)
}

func idleLimit(ctx context.Context) time.Duration {
	if limit, ok := ctx.Value(idleLimitKey{}).(time.Duration); ok {
		return limit
	}
	return time.Minute
}

// WithPatience has a statement of a MySQL transaction fail with [ErrConflict] once it
// has taken that long while anyone on the server waits for a row's lock. MySQL's own
// limit is at least a second, and only a privileged user may see who is waiting. So a
// statement that is merely slow can fail too. Zero turns it off.
func WithPatience(ctx context.Context, patience time.Duration) context.Context {
	return context.WithValue(ctx, patienceKey{}, patience)
}

// WithReplyLimit has [Pool.Redis] stop reading after so many bytes, with [ErrTooLarge].
func WithReplyLimit(ctx context.Context, bytes int) context.Context {
	return context.WithValue(ctx, replyLimitKey{}, bytes)
}
