package hostapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// claim is the edge's side of a sandbox.Claim. It lasts only as long as its connection, so a dead edge holds no sandbox awake.
type claim struct {
	client  *Client
	conn    net.Conn
	notices *json.Decoder
	grant   Grant
	// machine is the path of the claimed machine: the sandbox at one epoch.
	machine string
	early   *early // may be nil
}

// Claim wakes the sandbox if it is persistent and asleep, and claims it. The wake goes on even if ctx ends.
func (c *Client) Claim(ctx context.Context, id uuid.UUID, demand sandbox.Demand) (sandbox.Claim, sandbox.Report, error) {
	cause, _ := json.Marshal(demand.Cause.Shortened()) // It is a plain struct.
	conn, err := c.open(ctx, fmt.Sprintf("%s/claim?epoch=%d&passive=%t&request=%s&cause=%s",
		pathOf(id), demand.Epoch, demand.Passive, url.QueryEscape(demand.String()), url.QueryEscape(string(cause))))
	if err != nil {
		return nil, sandbox.Report{}, err
	}
	cl := &claim{client: c, conn: conn, notices: json.NewDecoder(conn)}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if err := cl.notices.Decode(&cl.grant); err != nil {
		_ = conn.Close()
		return nil, sandbox.Report{}, unavailable(err)
	}
	cl.machine = fmt.Sprintf("%s/epochs/%d", pathOf(id), cl.grant.Report.Record.Epoch)
	return cl, cl.grant.Report, nil
}

func (c *claim) Grant() (sandbox.Record, sandbox.State) {
	return c.grant.Report.Record, c.grant.WokeFrom
}

func (c *claim) Dial(ctx context.Context, dial sandbox.Dial) (net.Conn, error) {
	if conn := c.early.take(dial); conn != nil {
		return conn, nil
	}
	target := fmt.Sprintf("%s/ports/%d?wait=%d", c.machine, dial.Port, dial.Wait.Milliseconds())
	if dial.Relayed {
		terms, _ := json.Marshal(dial.Terms) // It is a plain struct.
		target += "&relay=" + url.QueryEscape(string(terms))
	}
	return c.client.open(ctx, target)
}

func (c *claim) Stream(ctx context.Context, target string, untilSleep bool) (net.Conn, error) {
	return c.client.open(ctx, fmt.Sprintf("%s/streams?until_sleep=%t&target=%s", c.machine, untilSleep, url.QueryEscape(target)))
}

func (c *claim) Call(ctx context.Context, method, target string, body io.Reader) (*http.Response, error) {
	resp, err := c.client.do(ctx, method, c.machine+"/agent"+target, body)
	if _, named := errors.AsType[*sandbox.Error](err); err != nil && !named {
		// The call may have had its effect, so this must not read as retryable.
		err = sandbox.Errorf(sandbox.CodeBadGateway, "the connection to the sandbox broke during the call").Because(err)
	}
	return resp, err
}

func (c *claim) Serve(holder sandbox.Holder) {
	defer c.conn.Close()
	for {
		var notice Notice
		var reply Reply
		if c.notices.Decode(&notice) != nil {
			return
		}
		switch {
		case notice.Update != nil:
			holder.Update(*notice.Update)
		case notice.Explain:
			reply.Activity = new(holder.Activity())
		case notice.Recall != nil:
			c.early.drop() // Close it before the guest is frozen, or the guest's end would stay open.
			reply.Idle, reply.Released = holder.Recall(*notice.Recall)
		}
		if json.NewEncoder(c.conn).Encode(reply) != nil || reply.Released {
			return
		}
	}
}

func (c *claim) Close() error { return c.conn.Close() }
