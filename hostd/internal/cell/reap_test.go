package cell

import (
	"errors"
	"os"
	"os/exec"
	"testing"

	"golang.org/x/sys/unix"
)

func TestProcessThatIsSlowToEndLeavesNoZombie(t *testing.T) {
	slow := exec.Command("sleep", "0.1")
	if err := slow.Start(); err != nil {
		t.Fatal(err)
	}
	reap(t.Context(), []int{0, os.Getppid(), slow.Process.Pid})
	if err := unix.Kill(slow.Process.Pid, 0); !errors.Is(err, unix.ESRCH) {
		t.Fatalf("the process is still there: %v", err)
	}
}
