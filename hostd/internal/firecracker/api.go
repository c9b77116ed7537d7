package firecracker

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/firecracker-microvm/firecracker-go-sdk/client"
	"github.com/firecracker-microvm/firecracker-go-sdk/client/models"
	"github.com/go-openapi/runtime"
	openapi "github.com/go-openapi/runtime/client"
	"github.com/go-openapi/strfmt"
)

const (
	stateNotStarted = models.InstanceInfoStateNotStarted
	statePaused     = models.InstanceInfoStatePaused
)

// api calls one VMM with the SDK's models, through the transport that its
// generated client uses. That client itself gives a pause 500 ms whatever the
// context says, cannot name a memory backend, and keeps its connections open.
type api struct{ transport *openapi.Runtime }

func newAPI(socket string) api {
	transport := openapi.New(client.DefaultHost, client.DefaultBasePath, client.DefaultSchemes)
	transport.Transport = &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		},
		DisableKeepAlives: true, DisableCompression: true,
	}
	return api{transport}
}

func (a api) call(ctx context.Context, method, path string, in, out any) error {
	_, err := a.transport.SubmitContext(ctx, &runtime.ClientOperation{
		Method: method, PathPattern: path,
		Params: runtime.ClientRequestWriterFunc(func(req runtime.ClientRequest, _ strfmt.Registry) error {
			if err := req.SetTimeout(0); err != nil || in == nil { // The context is the only limit.
				return err
			}
			return req.SetBodyParam(in)
		}),
		Reader: runtime.ClientResponseReaderFunc(func(resp runtime.ClientResponse, _ runtime.Consumer) (any, error) {
			body := json.NewDecoder(io.LimitReader(resp.Body(), 64<<10))
			if resp.Code() >= http.StatusBadRequest {
				var fault models.Error
				_ = body.Decode(&fault) // The status is reported either way.
				return nil, fmt.Errorf("status %d: %.400s", resp.Code(), fault.FaultMessage)
			}
			if out == nil {
				return nil, nil
			}
			return nil, body.Decode(out)
		}),
	})
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err != nil {
		return fmt.Errorf("firecracker %s %s: %w", method, path, err)
	}
	return nil
}

func (a api) put(ctx context.Context, path string, body any) error {
	return a.call(ctx, http.MethodPut, path, body, nil)
}

func (a api) state(ctx context.Context) (string, error) {
	info := models.InstanceInfo{State: new("")}
	err := a.call(ctx, http.MethodGet, "/", nil, &info)
	if info.State == nil {
		return "", err
	}
	return *info.State, err
}
