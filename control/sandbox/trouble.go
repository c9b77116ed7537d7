package sandbox

import (
	"fmt"
	"strings"
)

// afterFailedSleep begins the LastError of a sandbox that has stayed as it was. Hosts of every release write it.
const afterFailedSleep = "still "

// NoteFailedSleep sets LastError after a sleep that did not reach goal.
func (s *Status) NoteFailedSleep(goal State, cause error) {
	s.LastError = fmt.Sprintf("%s%s, because it could not be %s: %v", afterFailedSleep, s.State, goal, cause)
}

// Trouble says what is wrong with the sandbox now. Every sleep that goes well clears LastError, so that of a sleeper is
// current. That of a running sandbox is about an earlier run, unless it is meant to sleep and has failed to.
func (r *Record) Trouble() string {
	var all []string
	cannotSleep := strings.HasPrefix(r.LastError, afterFailedSleep+string(Running)) && !r.NeverSleeps()
	if r.LastError != "" && r.State != Deleted && (r.State != Running || cannotSleep) {
		all = append(all, r.LastError)
	}
	if r.Crashing != "" && r.State != Deleted && r.State != Failed {
		all = append(all, r.Crashing)
	}
	return strings.Join(all, "; ")
}
