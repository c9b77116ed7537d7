package agent

import (
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// forwardSignals passes the signals that the agent gets on to the entry point, if that is process 1 of its namespace. Its pid
// file then holds 1, which to every other command is the agent; this is how `nginx -s reload` reaches it.
//
// Catching the signals also keeps a stray `kill 1` from ending the machine. Unlike ignoring, it is not inherited by children.
func (a *agent) forwardSignals() {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, unix.SIGTERM, unix.SIGINT, unix.SIGHUP, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2, unix.SIGWINCH, unix.SIGABRT)
	go func() {
		for sig := range signals {
			a.mu.Lock()
			entrypoint := a.services[sandbox.EntrypointService]
			a.mu.Unlock()
			if entrypoint == nil {
				continue
			}
			if pid := entrypoint.initPid(); pid != 0 {
				_ = syscall.Kill(pid, sig.(syscall.Signal)) // It may have ended.
			}
		}
	}()
}

// acceptSignalsFrom lets the entry point's user signal the agent, as `pg_ctl reload` does. The kernel allows a signal to a
// process whose saved UID is the sender's, and that UID gives the sender nothing else.
func acceptSignalsFrom(user string) {
	var uid int
	if found, _ := findAccount(user); found.Credential != nil { // The service's start reports a wrong user.
		uid = int(found.Uid)
	}
	_ = syscall.Setresuid(-1, -1, uid) // Root may set any.
}
