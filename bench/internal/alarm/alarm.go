// Package alarm is the least that can wake a thread on time. The floors wait with it.
package alarm

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"
)

// An Alarm is a timerfd.
type Alarm int

// New returns one on the wall clock.
func New() (Alarm, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_REALTIME, unix.TFD_CLOEXEC)
	return Alarm(fd), err
}

// lead is how long before a slot the scheduler wakes its core. A floor must do so too.
const lead = 200 * time.Microsecond

// Wait blocks the thread until the slot.
func (a Alarm) Wait(slot time.Time) error {
	return errors.Join(a.sleepUntil(slot.Add(-lead)), a.sleepUntil(slot))
}

func (a Alarm) sleepUntil(slot time.Time) error {
	err := unix.TimerfdSettime(int(a), unix.TFD_TIMER_ABSTIME, &unix.ItimerSpec{Value: unix.NsecToTimespec(slot.UnixNano())}, nil)
	if err == nil {
		_, err = unix.Read(int(a), make([]byte, 8))
	}
	return err
}

// Close frees the descriptor.
func (a Alarm) Close() error { return unix.Close(int(a)) }
