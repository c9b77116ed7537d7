// Command rouse-agent is the first process of every sandbox. The host daemon starts it.
package main

import (
	"fmt"
	"os"

	"github.com/rouse-proxy/rouse/hostd/agent"
)

func main() {
	fmt.Fprintln(os.Stderr, "rouse-agent:", agent.Run())
	os.Exit(1)
}
