package mcptools

import (
	"cmp"
	"context"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

type previewInput struct {
	target
	Port       int `json:"port" jsonschema:"The port on which the app listens in the sandbox."`
	ValidHours int `json:"valid_hours,omitempty" jsonschema:"How long the link works. Default: 24; at most 720."`
}

func addPreviewTool(s *Server) {
	add(s, tool{
		name: "get_preview_url", title: "Get a preview URL", effect: adds,
		description: "Get a link by which the user can open a web app that runs in a sandbox. Start the app first, in the background with run_command. " +
			"The link has a secret token, and anyone who has the link can use that port until it expires. A visit wakes the sandbox.",
	}, previewURL)
}

func previewURL(ctx context.Context, c *call, in previewInput) error {
	hours, err := bounded("valid_hours", in.ValidHours, defaultKeepHours, maxKeepHours)
	if err = cmp.Or(sandbox.CheckPort("port", in.Port), err); err != nil {
		return err
	}
	record, err := c.workspace.Sandbox(in.Sandbox).Live(ctx)
	if err != nil {
		return err
	}
	port := sandbox.Port{Port: in.Port, PortSettings: record.SettingsOf(in.Port)}
	if port.Protocol == sandbox.TCP {
		return sandbox.Invalid("port", "%d is declared as tcp, and only an HTTP port has a preview", in.Port)
	} else if record.IsPublic(in.Port) {
		c.say("%s/\nThe port is public, so this link needs no token and does not expire.", c.PortURL(record.ID, port))
		return nil
	}
	share, err := c.workspace.Sandbox(record.ID.String()).Share(ctx, in.Port, time.Now().Add(time.Duration(hours)*time.Hour))
	if err == nil {
		c.say("%s/?rouse_token=%s\nThe link works until %s.", c.PortURL(record.ID, port), share.Token, sandbox.TokenExpiry(share.ID).UTC().Format(time.RFC3339))
	}
	return err
}
