package cluster

import "time"

// A databaseClock is one reading of the database's clock, which this host's monotonic one carries forward.
type databaseClock struct {
	read, at time.Time
	// doubt is half the round trip of the reading.
	doubt time.Duration
}

func (k *databaseClock) now() time.Time { return k.read.Add(time.Since(k.at)) }

// Now reads the database's clock, or this host's before it has joined.
func (c *Cluster) Now() time.Time {
	if clock := c.clock.Load(); clock != nil {
		return clock.now()
	}
	return time.Now()
}

// readClock keeps an earlier reading that was more exact, for as long as the two agree.
func (c *Cluster) readClock(d *db) {
	asked := time.Now()
	for _, r := range d.query(`SELECT {now}`) {
		doubt := time.Since(asked) / 2
		fresh := &databaseClock{read: r.time(), at: asked.Add(doubt), doubt: doubt}
		if old := c.clock.Load(); old == nil || old.doubt > doubt || old.now().Sub(fresh.now()).Abs() > old.doubt+doubt {
			c.clock.Store(fresh)
		}
	}
}
