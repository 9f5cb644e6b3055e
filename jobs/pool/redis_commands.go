package pool

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

var (
	statefulCommands  = strings.Fields("SELECT MULTI WATCH AUTH CLIENT RESET READONLY READWRITE ASKING QUIT")
	streamingCommands = strings.Fields("SUBSCRIBE PSUBSCRIBE SSUBSCRIBE MONITOR SYNC PSYNC HELLO")
	// connectionCommands change nothing but their connection.
	connectionCommands = append(strings.Fields("SELECT WATCH UNWATCH AUTH RESET READONLY READWRITE ASKING QUIT"),
		"CLIENT SETNAME", "CLIENT SETINFO", "CLIENT TRACKING", "CLIENT CACHING", "CLIENT NO-EVICT", "CLIENT NO-TOUCH")
	// readingCommands are the common commands that never write. Any other is assumed to.
	readingCommands = strings.Fields(`PING ECHO INFO TIME DBSIZE EXISTS TYPE TTL PTTL KEYS SCAN GET MGET STRLEN GETRANGE
		HGET HMGET HGETALL HKEYS HVALS HLEN HEXISTS HSCAN LLEN LINDEX LRANGE SCARD SISMEMBER SMEMBERS SSCAN
		ZCARD ZCOUNT ZSCORE ZRANK ZRANGE ZRANGEBYSCORE ZREVRANGE ZSCAN XLEN XRANGE XREVRANGE XREAD EVAL_RO EVALSHA_RO FCALL_RO`)
	scriptCommands = strings.Fields("EVAL EVALSHA FCALL")
)

// CheckRedis reports why a pool would refuse these commands. It does no I/O.
func CheckRedis(commands ...[]any) error {
	var isQueueing, isWatching, hasEffect bool
	for _, command := range commands {
		if len(command) == 0 {
			return errors.New(`a command is empty: write one such as ["GET", "key"]`)
		}
		switch name := getFullCommandName(command); {
		case slices.Contains(streamingCommands, name), name == "CLIENT REPLY":
			return fmt.Errorf("%s needs a connection of its own, which a pool does not give", name)
		case name == "MULTI":
			isQueueing = true
		case name == "EXEC", name == "DISCARD":
			if !isQueueing {
				return fmt.Errorf("%s needs its MULTI in the same list of commands", name)
			}
			isQueueing, isWatching = false, false
		case name == "WATCH", name == "UNWATCH":
			isWatching = name == "WATCH"
		}
		hasEffect = hasEffect || !slices.Contains(connectionCommands, getFullCommandName(command))
	}
	switch {
	case isQueueing:
		return errors.New("MULTI needs its EXEC in the same list of commands")
	case isWatching:
		return errors.New("WATCH needs its MULTI and EXEC in the same list of commands; to write depending on what was read, use a script with EVAL")
	case !hasEffect && len(commands) > 0:
		return fmt.Errorf("%s has no effect by itself, because the next command may run on a different connection: "+
			"put it in one list with the commands that depend on it, or name the database and the user in the pool's url", getFullCommandName(commands[0]))
	}
	return nil
}

func commandName(command []any) string { return strings.ToUpper(fmt.Sprint(command[0])) }

// getFullCommandName includes the subcommand of CLIENT.
func getFullCommandName(command []any) string {
	name := commandName(command)
	if name == "CLIENT" && len(command) > 1 {
		return name + " " + commandName(command[1:])
	}
	return name
}

// explainEarlierWrites returns the reason for an [ErrPartialWrite] if one of the commands that
// succeeded may have written, or "".
func explainEarlierWrites(succeeded [][]any) string {
	isQueueing := false
	for _, command := range succeeded {
		switch name := getFullCommandName(command); {
		case name == "MULTI", name == "DISCARD":
			isQueueing = name == "MULTI"
		case name == "EXEC", !isQueueing && !slices.Contains(readingCommands, name) && !slices.Contains(connectionCommands, name):
			return "the commands before it have run"
		}
	}
	return ""
}

// isScriptFailure reports whether err ended a script that had started. Redis refuses the
// first write of a script, and no later one, when it is read-only or out of memory.
func isScriptFailure(command []any, err error) bool {
	notStarted := []string{"NOSCRIPT", "READONLY You can't write", "LOADING Redis is loading", "OOM command not allowed", "BUSY Redis is busy", "Error compiling script", "Function not found"}
	return slices.Contains(scriptCommands, commandName(command)) &&
		!slices.ContainsFunc(notStarted, func(prefix string) bool { return redis.HasErrorPrefix(err, prefix) })
}
