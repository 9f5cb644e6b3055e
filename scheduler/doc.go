// Package scheduler fires timers: periodic ones aligned to the wall clock,
// cron schedules, and one-shot delays.
//
// A timer is one heap entry; it has no goroutine and no runtime timer. On Linux
// the heaps sleep on timerfds, which wake within tens of microseconds and
// notice when the clock is set. Other systems use Go's timers.
//
// A slot never fires early and never twice. If several slots have passed, after
// a suspend or a step of the clock, the latest fires and [Fire.Missed] counts
// the rest. A step back of more than [CorrectionThreshold] is taken as the
// repair of a wrong clock, and schedules then follow the new time.
package scheduler
