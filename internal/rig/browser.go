package rig

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/rouse-proxy/rouse/internal/isolated"
)

func (c *Client) browser(script string, env ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), isolated.Stretch(15*time.Minute))
	c.t.Cleanup(cancel)
	node := exec.CommandContext(ctx, "node", Path("e2e/clients/"+script))
	node.Env = append([]string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + c.t.TempDir(), "ROUSE_TEST_SCREENSHOTS=" + os.Getenv("ROUSE_TEST_SCREENSHOTS"),
		"ROUSE_URL=http://" + c.Address, "ROUSE_API_KEY=" + c.Key,
	}, env...)
	return node
}

// Browse runs one of the scripts in e2e/clients that drive Chromium, which calls the API as c does. For
// each line "ask NAME" that it prints, asks[NAME] is called, and the script then goes on.
func (c *Client) Browse(script string, asks map[string]func(), env ...string) {
	c.t.Helper()
	node := c.browser(script, env...)
	answers, err := node.StdinPipe()
	Must(c.t, err)
	output, err := node.StdoutPipe()
	Must(c.t, err)
	node.Stderr = node.Stdout
	Must(c.t, node.Start())
	var log strings.Builder
	for lines := bufio.NewScanner(output); lines.Scan(); {
		fmt.Fprintln(&log, lines.Text())
		if name, ok := strings.CutPrefix(lines.Text(), "ask "); ok {
			asks[name]()
			fmt.Fprintln(answers)
		}
	}
	if err := node.Wait(); err != nil {
		c.t.Fatalf("%s: %v\n%s", script, err, &log)
	}
	c.t.Logf("%s", &log)
}
