package pool

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// Redis runs commands in order on one connection, and stops at the first that
// fails. A reply is nil, an int64, a string or a []any of replies. A failure
// after an earlier command or part of a script may have written is an [ErrPartialWrite].
func (p *Pool) Redis(ctx context.Context, commands ...[]any) (replies []any, err error) {
	if p.kind != Redis {
		return nil, p.named(errors.New("is an SQL pool, which takes no Redis commands"))
	}
	if err := CheckRedis(commands...); err != nil {
		return nil, p.named(err)
	}
	err = p.lend(ctx, func(l *link) error {
		s := l.session.(*redisSession)
		s.meter.left, _ = ctx.Value(replyLimitKey{}).(int)
		s.meter.limited = s.meter.left > 0
		defer func() { s.meter.limited = false }()
		// Redis ends a blocking command when its client hangs up.
		disarm := context.AfterFunc(ctx, func() { _ = s.socket.Close() })
		defer func() { l.retired = !disarm() || l.retired }()
		for _, command := range commands {
			if ctx.Err() != nil {
				return markPartialWrite(context.Cause(ctx), explainEarlierWrites(commands[:len(replies)]))
			}
			l.retired = l.retired || slices.Contains(statefulCommands, commandName(command))
			reply, err := s.do(context.WithoutCancel(ctx), command...)
			if err != nil {
				reason := explainEarlierWrites(commands[:len(replies)])
				if isScriptFailure(command, err) {
					reason = "Redis does not undo the writes of a script that fails"
				}
				if err = p.redisFailure(ctx, l, commandName(command), err); errors.Is(err, ErrUnknownOutcome) || errors.Is(err, ErrTooLarge) {
					return err
				}
				return markPartialWrite(err, reason)
			}
			replies = append(replies, reply)
		}
		return nil
	})
	return replies, err
}

func (p *Pool) redisFailure(ctx context.Context, l *link, command string, err error) error {
	if errors.Is(err, ErrTooLarge) {
		l.retired = true
		return p.named(ErrTooLarge)
	}
	if faultOf(err) != lost {
		return p.settle(l, fmt.Errorf("%s: %w", command, err))
	}
	if ctx.Err() != nil {
		return fmt.Errorf("%w; %w", context.Cause(ctx), ErrUnknownOutcome)
	}
	return p.settle(l, fmt.Errorf("lost the connection to %s: %w; %w", p.server.shown, err, ErrUnknownOutcome))
}
