package sandbox

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"time"
)

// A Claim is an edge's right to use one running sandbox. The host recalls every
// claim before the sandbox sleeps, which is why a request cannot race a sleep.
type Claim interface {
	// Grant returns the record as the claim was granted, and the state that the
	// sandbox was woken from meanwhile, if any.
	Grant() (record Record, wokeFrom State)
	// Dial asks the host for a connection to a port of the guest.
	Dial(ctx context.Context, dial Dial) (net.Conn, error)
	// Stream opens one of the agent's streams, such as a terminal. It is relayed,
	// and with untilSleep it ends when the guest next hibernates.
	Stream(ctx context.Context, target string, untilSleep bool) (net.Conn, error)
	// Call sends a request to the guest's agent. An error answer comes back as an *Error.
	Call(ctx context.Context, method, target string, body io.Reader) (*http.Response, error)
	// Serve passes the host's messages to holder and returns once the claim has ended.
	Serve(holder Holder)
	// Close ends the claim.
	Close() error
}

// Demand is what a request asks of a sandbox that may be asleep.
type Demand struct {
	// Cause is what kind of request it is, for the record of a wake. Request, if set, describes it in place of Cause.
	Cause   Cause
	Request string
	// Epoch, if set, is the only epoch that the request may use. Such a request can therefore wake only a paused machine.
	Epoch int64
	// Passive means that the request wakes nothing, and is not activity.
	Passive bool
	// Port, if set, is the port that the request will dial, so that connecting can overlap the wake.
	Port int
}

// String describes the request for a person.
func (d Demand) String() string {
	if d.Request != "" {
		return d.Request
	}
	return d.Cause.String()
}

// Admits refuses a demand that the sandbox cannot meet in its present state.
func (d Demand) Admits(record *Record) error {
	if d.Epoch != 0 && (d.Epoch != record.Epoch || !record.State.HasMachine()) {
		return Errorf(CodeTokenVoid, "the token is void, because the sandbox has hibernated, stopped or restarted; get a new one")
	}
	if d.Passive && record.State != Running {
		return Errorf(CodeAsleep, "the sandbox is %s, and an ignore rule keeps this request from waking it", record.State)
	}
	return nil
}

// Dial says which connection a Claim should open.
type Dial struct {
	Port int
	// Wait is how long the port has to start listening.
	Wait time.Duration
	// Relayed asks for a connection that stays open while the sandbox sleeps.
	// The host counts the bytes on it as activity, so it needs no claim.
	Relayed bool
	Terms
}

// Terms say how the host treats a relayed connection.
type Terms struct {
	// Passive means that its bytes wake nothing, and are not activity.
	Passive bool `json:"passive,omitempty"`
	// WebSocket means that it carries a handshake and then frames.
	WebSocket bool `json:"websocket,omitempty"`
	// The connection stays open while its port is public or its Token is valid. With ByOperator it needs neither.
	Token           string `json:"token,omitempty"`
	TokenGeneration int64  `json:"token_generation,omitempty"`
	ByOperator      bool   `json:"by_operator,omitempty"`
	// TCP means that the connection is not HTTP, so a client that has spoken last is waiting for an answer.
	TCP bool `json:"tcp,omitempty"`
	// HandsOver means that the edge will give a host on its own machine the TCP client's socket, and leave the data path.
	HandsOver bool `json:"hands_over,omitempty"`
	// Client, if set, is the address of a TCP client on the internet, and Address is the sandbox's address by which it came, if any.
	// The connection stays open while its port admits that client.
	Client  netip.Addr `json:"client,omitzero"`
	Address string     `json:"address,omitempty"`
	// Network, if set, is the network of a peer. The connection stays open while the sandbox is in it and declares the port.
	Network string `json:"network,omitempty"`
}

// Allow reports whether a connection to a port may be open under a record.
func (t Terms) Allow(record *Record, port int) bool {
	switch {
	case t.ByOperator:
		return true
	case t.Network != "":
		return record.Network == t.Network && record.Declares(port)
	case t.Client.IsValid():
		return record.SettingsOf(port).AdmitsClient(t.Client) && (t.Address == "" || record.PortAt(t.Address) == port)
	}
	return record.IsPublic(port) ||
		t.TokenGeneration == record.TokenGeneration && time.Now().Before(TokenExpiry(t.Token)) && !slices.Contains(record.RevokedTokens, t.Token)
}

// Activity is an edge's account of its use of a sandbox.
type Activity struct {
	Idle     time.Duration `json:"idle"`
	InFlight int           `json:"in_flight,omitempty"`
	// Request describes the oldest request in flight, or else the latest request.
	Request string `json:"request,omitempty"`
	// Longest is the age of the oldest preview request in flight.
	Longest time.Duration `json:"longest,omitempty"`
}

// A Holder is the edge's side of a Claim.
type Holder interface {
	// Update replaces the record. The holder obeys the new record from the moment Update returns.
	Update(record Record)
	Activity() Activity
	// Recall asks for the claim back. It returns the time since the holder's
	// last activity, and whether the holder let go.
	Recall(recall Recall) (idle time.Duration, released bool)
}

// Recall is a host's request for a claim back.
type Recall struct {
	// IfIdle lets the holder refuse unless it has been idle this long. With 0
	// it cannot refuse.
	IfIdle time.Duration `json:"if_idle,omitempty"`
	// Grace is how long requests in flight get before they are cut.
	Grace time.Duration `json:"grace,omitempty"`
	// Because is the reason given to the requests that are cut, as in "the sandbox was deleted".
	Because string `json:"because,omitempty"`
	// Port, if set, means that only the app on that port is about to end. Grace is then for its requests alone, and no request is cut.
	Port int `json:"port,omitempty"`
}
