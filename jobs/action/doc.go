// Package action holds what jobs do: run a command, hand a task to a worker,
// query a database, call a URL, or do one of these for each chunk of a table.
package action
