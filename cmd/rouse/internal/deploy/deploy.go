// Package deploy goes from a folder to an app that sleeps.
package deploy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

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
	Folder, Cmd, Build   string
	Port                 int
	Private              *bool
	Subdomain, ReadyPath string
	// Force replaces files that have changed in the sandbox. All does too, and also sends the files that have not changed locally.
	Force, All bool
	// Upgrade gives an app that exists the template, the size and the volumes in Sandbox.
	Upgrade bool
	// WaitSeconds is how long the app has to get ready.
	WaitSeconds *int
	// Sandbox has the name, the size, the clocks and the network, and the release's environment and metadata.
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
	Release int    `json:"release"`
}

var notInNames = regexp.MustCompile(`[^a-z0-9._-]+`)

// Run creates or updates the app, and returns once it is ready. If it fails, the release that was live stays so. It writes its steps to log.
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
	if !result.Created {
		if info, err = prepare(ctx, client, o, info, log); err != nil {
			return result, err
		}
	}
	old, err := readLedger(ctx, s)
	if err != nil {
		return result, err
	} else if !named && old.Source != "" && old.Source != files.root {
		return result, fmt.Errorf("%s was deployed from %s; to replace it give --name %[1]s, or choose another name", info.Name, old.Source)
	}
	next, err := settings(o, info, old.Tried)
	if err != nil {
		return result, err
	}
	changes, err := plan(ctx, s, files, old, o)
	if err != nil {
		return result, err
	}
	upload, err := changes.upload(ctx, log)
	if err != nil {
		return result, err
	}
	result.Sent, result.Removed = changes.counts()
	fmt.Fprintf(log, "Files: %d sent, %d removed\n", result.Sent, result.Removed)
	if result.Release, err = next.start(ctx, s, upload, o, log); err != nil && next.isFirst {
		old.Source, old.Tried = files.root, &next.service
		_ = s.WriteFile(ctx, ledgerPath, old.encode(), 0o600) // Without it the next try needs its flags again.
	}
	result.ID, result.Name, result.URL, result.Port, result.Private = info.ID, info.Name, next.port.URL, next.port.Port, next.port.Visibility != "public"
	return result, err
}

// prepare wakes an app that exists, upgrades it if the options ask for that, and returns its record.
func prepare(ctx context.Context, client *rouse.Client, o Options, info rouse.SandboxInfo, log io.Writer) (_ rouse.SandboxInfo, err error) {
	want, s := o.Sandbox, client.Sandbox(info.ID)
	switch {
	case info.Metadata[mark] == "":
		return info, fmt.Errorf("the sandbox %s was not made by a deploy; choose another --name", info.Name)
	case o.Upgrade:
		fmt.Fprintf(log, "Upgrading %s\n", info.Name)
		_, err = s.Upgrade(ctx, rouse.Upgrade{Template: want.Template, CPU: want.CPU, MemoryMB: want.MemoryMB, DiskGB: want.DiskGB, Volumes: want.Volumes, WaitSeconds: o.WaitSeconds})
	case want.Template != "" && !strings.EqualFold(want.Template, info.Template) && want.Template != info.TemplateID,
		want.CPU != nil && *want.CPU != info.CPU, want.MemoryMB != nil && *want.MemoryMB != info.MemoryMB, want.DiskGB != nil && *want.DiskGB != info.DiskGB:
		return info, fmt.Errorf("%s has the template %s, %g CPU, %d MB and %d GiB, which a deploy cannot change without --upgrade",
			info.Name, info.Template, info.CPU, info.MemoryMB, info.DiskGB)
	default:
		fmt.Fprintf(log, "Updating %s\n", info.Name)
		warnOfNewerTemplate(ctx, client, want.Template, info, log)
		if want.Volumes != nil && !slices.Equal(slices.Sorted(slices.Values(want.Volumes)), info.Volumes) {
			fmt.Fprintln(log, "Warning: --volume changes an app that exists only with --upgrade.")
		}
	}
	if err == nil && want.Secrets != nil {
		_, err = s.Edit(ctx, rouse.Edit{Secrets: want.Secrets})
	}
	if err != nil {
		return info, err
	}
	return s.Resume(ctx, rouse.ResumeRequest{})
}

func create(ctx context.Context, client *rouse.Client, o Options, log io.Writer) (rouse.SandboxInfo, error) {
	if o.Cmd == "" || o.Port == 0 {
		return rouse.SandboxInfo{}, fmt.Errorf("%s is a new app, so it needs --cmd and --port", o.Sandbox.Name)
	}
	fmt.Fprintf(log, "Creating %s\n", o.Sandbox.Name)
	request := o.Sandbox
	request.Persistent, request.Env, request.Metadata = new(true), nil, map[string]string{mark: "1"}
	request.Ports = []rouse.Port{{Port: o.Port, Visibility: visibility(o.Private, "public"), Subdomain: o.Subdomain, ReadyPath: o.ReadyPath}}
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
		fmt.Fprintf(log, "Warning: the template %s has changed, and %s keeps the one that it was made from. To use the new one, give --upgrade.\n", latest.Name, app.Name)
	}
}
