// Package deploy goes from a folder to an app that sleeps.
package deploy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

const (
	appFolder = "/app"
	service   = "app"
	// mark is the metadata key that marks a sandbox whose files a deploy may replace.
	mark = "rouse.deploy"
)

// Options describe an app. In an update, what is left out stays as it was.
type Options struct {
	Folder, Cmd, Build string
	Port               int
	Private            *bool
	// Force replaces files that have changed in the sandbox. All does too, and also sends the files that have not changed locally.
	Force, All bool
	// Wait is how long the app has to open its port.
	Wait time.Duration
	// Sandbox has the name, the size, the idle timeout and the service's environment.
	Sandbox rouse.SandboxRequest
}

// Result is a deployed app.
type Result struct {
	ID      string `json:"id"`
	Name    string `json:"name"`
	URL     string `json:"url"`
	Private bool   `json:"private"`
	Port    int    `json:"port"`
	Created bool   `json:"created"`
	Sent    int    `json:"sent"`
	Removed int    `json:"removed"`
}

var notInNames = regexp.MustCompile(`[^a-z0-9._-]+`)

// Run creates or updates the app, and returns once it listens. It writes its steps to log.
func Run(ctx context.Context, client *rouse.Client, o Options, log io.Writer) (result Result, err error) {
	files, err := scan(o.Folder, log)
	if err != nil {
		return result, err
	}
	named := o.Sandbox.Name != ""
	if !named {
		if o.Sandbox.Name = strings.Trim(notInNames.ReplaceAllString(strings.ToLower(filepath.Base(files.root)), "-"), "._-"); o.Sandbox.Name == "" {
			return result, errors.New("the folder's name makes no name for a sandbox; give --name")
		}
	}
	info, err := client.Sandbox(o.Sandbox.Name).Info(ctx)
	if result.Created = errors.Is(err, rouse.ErrNotFound) || info.State == "deleted"; result.Created {
		o.Force = true // A new sandbox has only the template's files, which may be replaced.
		info, err = create(ctx, client, o, log)
	}
	if err != nil {
		return result, err
	}
	s := client.Sandbox(info.ID)
	next, err := settings(o, info)
	if err != nil {
		return result, err
	}
	if !result.Created {
		fmt.Fprintf(log, "Updating %s\n", info.Name)
		warnOfNewerTemplate(ctx, client, o.Sandbox.Template, info, log)
		if _, err := s.Resume(ctx, rouse.ResumeRequest{}); err != nil {
			return result, err
		}
	}
	old, err := readLedger(ctx, s)
	if err != nil {
		return result, err
	} else if !named && old.Source != "" && old.Source != files.root {
		return result, fmt.Errorf("%s was deployed from %s; to replace it give --name %[1]s, or choose another name", info.Name, old.Source)
	}
	changes, err := plan(ctx, s, files, old, o)
	if err != nil {
		return result, err
	}

	// The port comes first, so that files which are meant to be private are never public.
	port, err := next.open(ctx, s)
	if err != nil {
		return result, err
	} else if result.Sent, result.Removed, err = changes.apply(ctx, log); err != nil {
		return result, err
	}
	fmt.Fprintf(log, "Files: %d sent, %d removed\n", result.Sent, result.Removed)
	result.ID, result.Name, result.URL, result.Port, result.Private = info.ID, info.Name, port.URL, port.Port, port.Visibility != "public"
	return result, next.start(ctx, s, o, log)
}

func create(ctx context.Context, client *rouse.Client, o Options, log io.Writer) (rouse.SandboxInfo, error) {
	if o.Cmd == "" || o.Port == 0 {
		return rouse.SandboxInfo{}, fmt.Errorf("%s is a new app, so it needs --cmd and --port", o.Sandbox.Name)
	}
	fmt.Fprintf(log, "Creating %s\n", o.Sandbox.Name)
	request := o.Sandbox
	request.Persistent, request.Env, request.Metadata = new(true), nil, map[string]string{mark: "1"}
	request.Ports = []rouse.Port{{Port: o.Port, Visibility: visibility(o.Private, "public")}}
	_, info, err := client.Create(ctx, request)
	return info, err
}

// warnOfNewerTemplate warns if a template's name has passed to another template since the app was made from it.
func warnOfNewerTemplate(ctx context.Context, client *rouse.Client, name string, app rouse.SandboxInfo, log io.Writer) {
	if name == "" {
		return
	}
	// If the name no longer exists, there is no newer template.
	if latest, err := client.Template(ctx, name); err == nil && latest.ID != app.TemplateID {
		fmt.Fprintf(log, "Warning: the template %s has changed, and %s keeps the one that it was made from. To use the new one, deploy under another --name.\n", latest.Name, app.Name)
	}
}
