// Package ipc is the worker channel: one JSON object a line, over a socket that
// a worker process inherits as descriptor 3.
//
// The [Hub] is the master's side. It routes messages, tasks and broadcasts on
// their envelope, and passes their data through as bytes. All of it lives in
// memory, within the limits that this package's constants state; it is not a
// durable queue. [Connect] is the worker's side.
package ipc
