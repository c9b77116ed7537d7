package sandbox

import (
	"fmt"
	"net/url"
)

// Cause is the use of a sandbox that wakes it, or keeps it awake.
type Cause struct {
	Kind CauseKind `json:"kind,omitempty"`
	// Name is the method of a preview request, the operation of an API call, or the client of a connection.
	Name string `json:"name,omitempty"`
	// Path is the path of a preview request. The query is left out, because it may hold secrets.
	Path string `json:"path,omitempty"`
	Port int    `json:"port,omitempty"`
}

// CauseKind is the way by which a use has come in.
type CauseKind string

// The kinds of use.
const (
	CauseRequest    CauseKind = "request"    // a preview request for a port
	CauseCall       CauseKind = "call"       // an API call for the agent
	CauseConnection CauseKind = "connection" // a new TCP connection
	CauseMessage    CauseKind = "message"    // bytes on a connection that stayed open during a sleep
	CauseInFlight   CauseKind = "in_flight"  // requests that outlived the claim that they began under
)

// Shortened returns c with no more of a visitor's text than String shows.
func (c Cause) Shortened() Cause {
	c.Name, c.Path = fmt.Sprintf("%.40s", c.Name), fmt.Sprintf("%.200s", c.Path)
	return c
}

func (c Cause) String() string {
	switch {
	case c.Kind == CauseRequest:
		return fmt.Sprintf("%.20s %.200s on port %d", c.Name, (&url.URL{Path: c.Path}).EscapedPath(), c.Port)
	case c.Kind == CauseConnection:
		return fmt.Sprintf("a connection to port %d from %.80s", c.Port, c.Name)
	case c.Kind == CauseCall:
		return "the API call " + c.Name
	case c.Kind == CauseMessage && c.Port == 0:
		return "a terminal or a watch"
	case c.Kind == CauseMessage:
		return fmt.Sprintf("a message on an open connection to port %d", c.Port)
	case c.Kind == CauseInFlight:
		return "a request that was in flight"
	}
	return ""
}
