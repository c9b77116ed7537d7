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
// current. That of a running sandbox is about an earlier run, unless a sleep has failed.
func (s *Status) Trouble() string {
	var all []string
	if s.LastError != "" && s.State != Deleted && (s.State != Running || strings.HasPrefix(s.LastError, afterFailedSleep)) {
		all = append(all, s.LastError)
	}
	if s.Crashing != "" && s.State != Deleted && s.State != Failed {
		all = append(all, s.Crashing)
	}
	return strings.Join(all, "; ")
}
