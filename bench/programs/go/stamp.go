// This command only stamps. It stands apart from the actor, whose libraries would slow its start.
package main

import (
	"os"
	"time"

	"github.com/scheduld/scheduld/bench/internal/stamp"
)

func main() {
	if err := stamp.Append(time.Now(), os.Getenv("SCHEDULD_SLOT")); err != nil {
		panic(err)
	}
}
