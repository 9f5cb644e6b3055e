// Package supervisor starts child processes, reads their output, learns of
// their exit and stops them together with all that they started. It needs Linux.
//
// A [Spawner] does this for any number of children with no thread, goroutine or
// buffer for an idle one. Each child leads its own session and process group.
// Where the program may create cgroups, each also gets one, which holds on to
// descendants that leave the group. If the program is killed, a guard process
// kills its children's trees.
//
// Whether to start a child again is decided by [RestartPolicy], a pure function.
package supervisor
