// Package sandbox is the vocabulary that the edge and the host daemon share:
// the record of a sandbox, its states and clocks, and the errors users see.
package sandbox

// State is where a sandbox is in its life.
type State string

// The states of a sandbox.
const (
	Creating   State = "creating"   // being prepared
	Running    State = "running"    // takes requests
	Paused     State = "paused"     // frozen in memory
	Hibernated State = "hibernated" // memory on disk, machine released
	Stopped    State = "stopped"    // disk only
	Failed     State = "failed"     // disk only, after a fault
	Deleted    State = "deleted"    // final
)

// Valid reports whether s is one of the states above.
func (s State) Valid() bool {
	_, ok := transitions[Delete][s]
	return ok
}

// HasMachine reports whether a sandbox in this state has processes and holds memory.
func (s State) HasMachine() bool { return s == Running || s == Paused }

// Action is something that moves a sandbox between states.
type Action string

// The actions on a sandbox.
const (
	Resume    Action = "resume"
	Pause     Action = "pause"
	Hibernate Action = "hibernate"
	Stop      Action = "stop"
	Restart   Action = "restart"
	Delete    Action = "delete"
)

// transitions is the state machine. A sleep never makes a sandbox more awake,
// so a caller that races the idle clock gets no error. Faults are the only
// other moves: a crash or failed boot leads to Failed, a power cut to Stopped.
var transitions = map[Action]map[State]State{
	Resume:    {Creating: Running, Running: Running, Paused: Running, Hibernated: Running, Stopped: Running, Failed: Running},
	Pause:     {Running: Paused, Paused: Paused, Hibernated: Hibernated, Stopped: Stopped},
	Hibernate: {Running: Hibernated, Paused: Hibernated, Hibernated: Hibernated, Stopped: Stopped},
	Stop:      {Running: Stopped, Paused: Stopped, Hibernated: Stopped, Stopped: Stopped, Failed: Stopped},
	Restart:   {Running: Running},
	Delete:    {Creating: Deleted, Running: Deleted, Paused: Deleted, Hibernated: Deleted, Stopped: Deleted, Failed: Deleted, Deleted: Deleted},
}

// After returns the state that action leads to from s, or why it is refused.
func (s State) After(action Action) (State, error) {
	if next, ok := transitions[action][s]; ok {
		return next, nil
	}
	if s == Deleted {
		return s, NotFound()
	}
	return s, Errorf(CodeNotRunning, "cannot %s a sandbox that is %s; resume it first", action, s)
}
