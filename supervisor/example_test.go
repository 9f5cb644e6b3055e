package supervisor_test

import (
	"fmt"
	"log"
	"time"

	"github.com/scheduld/scheduld/supervisor"
)

func Example() {
	spawner, err := supervisor.NewSpawner(supervisor.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer spawner.Close(supervisor.StopOptions{Timeout: 10 * time.Second})

	child, err := spawner.Start(
		supervisor.Command{Args: supervisor.ShellArgs("echo hello; exit 3", "")},
		func(stream supervisor.Stream, lines []byte) { fmt.Printf("%s: %s", stream, lines) },
	)
	if err != nil {
		fmt.Println(err)
		return
	}
	exit := child.Wait()
	child.Flush()

	verdict := supervisor.DefaultRestartPolicy().Decide(1, supervisor.Ending{Exit: exit})
	fmt.Printf("%v; next start in %v\n", exit, verdict.Delay)
	// Output:
	// stdout: hello
	// exit code 3; next start in 100ms
}
