package ipc_test

import (
	"context"
	"log"
	"strings"

	"github.com/scheduld/scheduld/ipc"
)

// A whole worker. scheduld starts it, as a process with worker = true.
func ExampleConnect() {
	worker, err := ipc.Connect()
	if err != nil {
		log.Fatal(err)
	}
	worker.OnTask(func(_ context.Context, task ipc.Message) (any, error) {
		var text string
		err := task.Decode(&text)
		return strings.ToUpper(text), err
	})
	if err := worker.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
