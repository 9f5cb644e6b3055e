package main

import (
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/scheduld/scheduld/internal/dbtest"
)

// A cache is a Redis server with a plain client. Its key "list" holds mostRows items.
type cache struct {
	server
	client *redis.Client
}

func (r *rig) startCache() cache {
	r.need("redis-server", "redis-server")
	s := r.startServer(product{flavor: dbtest.Redis})
	client := redis.NewClient(&redis.Options{Network: "unix", Addr: s.Socket()})
	r.cleanup(func() { _ = client.Close() })
	items := make([]any, mostRows)
	for i := range items {
		items[i] = accessLogLine(i)
	}
	check(client.RPush(r.ctx, "list", items...).Err())
	return cache{s, client}
}

func (c cache) url() string { return c.SocketURL("0") }

func (c cache) pool() string { return fmt.Sprintf("[pool.cache]\nurl = %q\n", c.url()) }
