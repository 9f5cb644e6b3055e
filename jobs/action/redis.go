package action

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/scheduld/scheduld/jobs"
	"github.com/scheduld/scheduld/jobs/pool"
)

// Redis runs commands in order on one connection, up to the first that fails.
type Redis struct {
	Pools *pool.Registry
	Pool  string
	// Commands hold strings, numbers and []byte. See [pool.CheckRedis].
	Commands [][]any
}

const maxRedisReplies = 16 << 20

// Do implements [jobs.Action]. The result's data is the reply, or a list of them.
func (r Redis) Do(ctx context.Context, run jobs.Run) (jobs.Result, error) {
	p, release, err := r.Pools.Use(r.Pool)
	if err != nil {
		return jobs.Result{}, err
	}
	defer release()
	replies, err := p.Redis(pool.WithReplyLimit(asBorrower(ctx, run), maxRedisReplies), r.Commands...)
	switch abortedIndex := r.findAbortedExec(replies); {
	case errors.Is(err, pool.ErrTooLarge):
		return jobs.Result{}, jobs.Final(fmt.Errorf("command %d has run, but the replies passed 16 MiB: ask for less at a time", len(replies)+1))
	case err != nil:
		if len(replies) > 0 {
			err = fmt.Errorf("command %d: %w", len(replies)+1, err)
		}
		if errors.Is(err, pool.ErrUnknownOutcome) {
			err = jobs.Final(err)
		}
		return jobs.Result{}, err
	case abortedIndex >= 0:
		err = fmt.Errorf("command %d: EXEC was aborted, because a watched key changed", abortedIndex+1)
		return jobs.Result{}, jobs.Final(err) // the commands around the transaction have run
	case len(replies) == 1:
		return jobs.Result{Data: appendReply(nil, replies[0])}, nil
	}
	return jobs.Result{Data: appendReply(nil, replies)}, nil
}

// findAbortedExec returns the index of the first EXEC that WATCH aborted, or -1.
func (r Redis) findAbortedExec(replies []any) int {
	for i, reply := range replies {
		if reply == nil && strings.EqualFold(fmt.Sprint(r.Commands[i][0]), "EXEC") {
			return i
		}
	}
	return -1
}

// appendReply writes JSON by the rules for rows.
func appendReply(dst []byte, reply any) []byte {
	switch reply := reply.(type) {
	case nil:
		return pool.Value{}.AppendJSON(dst)
	case int64:
		return pool.IntegerValue(reply).AppendJSON(dst)
	case string:
		return pool.Value{Type: pool.Text, Bytes: []byte(reply)}.AppendJSON(dst)
	case []any:
		dst = append(dst, '[')
		for i, item := range reply {
			if i > 0 {
				dst = append(dst, ',')
			}
			dst = appendReply(dst, item)
		}
		return append(dst, ']')
	}
	return pool.Value{Type: pool.Text, Bytes: fmt.Append(nil, reply)}.AppendJSON(dst)
}
