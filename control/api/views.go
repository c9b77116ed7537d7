package api

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// The types here are the public form of a record. They are separate from the stored form so that each can grow without the other.

type sandboxView struct {
	ID            uuid.UUID             `json:"id" doc:"It never changes, and is part of each preview's URL."`
	Name          string                `json:"name" doc:"Empty if it has none."`
	Workspace     string                `json:"workspace" doc:"That of the key which created it."`
	Template      string                `json:"template" doc:"The template as it was asked for."`
	TemplateID    string                `json:"template_id" doc:"The digest of that template."`
	State         sandbox.State         `json:"state" enum:"creating,running,paused,hibernated,stopped,failed,deleted" doc:"A sandbox that is paused, hibernated or stopped is asleep."`
	Status        sandbox.State         `json:"status" doc:"A copy of state."`
	Ready         bool                  `json:"ready" doc:"Whether it is running."`
	Persistent    bool                  `json:"persistent" doc:"Whether it sleeps when idle and wakes on request."`
	Epoch         int64                 `json:"epoch" doc:"Rises at every boot and restore."`
	Durability    sandbox.Durability    `json:"durability" enum:"local_only,replicating,replicated" doc:"Whether it would outlive its host."`
	ReplicatedAt  time.Time             `json:"replicated_at,omitzero" doc:"When its latest replica was made, which is what accept_rollback goes back to."`
	Archived      bool                  `json:"archived,omitempty" doc:"Its files are only in object storage, so its next wake takes longer."`
	CPU           float64               `json:"cpu" doc:"Cores' worth of time."`
	MemoryMB      int                   `json:"memory_mb" doc:"Its limit on memory."`
	DiskGB        int                   `json:"disk_gb" doc:"The size of its disk."`
	Metadata      map[string]string     `json:"metadata" doc:"Its labels."`
	Ports         []portStateView       `json:"ports" doc:"The declared ports, each with its URL."`
	Services      []serviceStateView    `json:"services" doc:"The commands that it keeps running."`
	Egress        egressView            `json:"egress" doc:"Its rules for the network."`
	Secrets       []string              `json:"secrets,omitempty" doc:"The names of its secrets."`
	Successor     string                `json:"successor,omitempty" doc:"The fork that has taken over its name and URLs."`
	ExpiresAt     time.Time             `json:"expires_at,omitzero" doc:"When it is deleted unless it is used. Given by pause, hibernate and stop only."`
	Network       string                `json:"network,omitempty" doc:"The private network that it is in."`
	Volumes       []string              `json:"volumes,omitempty" doc:"The folders that an upgrade keeps, if they are not the image's VOLUMEs."`
	BootMS        int64                 `json:"boot_ms" doc:"How long its latest start took."`
	BootMode      sandbox.BootMode      `json:"boot_mode" doc:"cold or snapshot, for its latest start."`
	GuestIP       string                `json:"guest_ip" doc:"Its address on its own link, which is the same in every sandbox."`
	Host          string                `json:"host" doc:"The ID of the host that has it."`
	Runtime       string                `json:"runtime" doc:"gvisor or firecracker."`
	ParentID      *string               `json:"parent_id" doc:"The sandbox that it is a fork of."`
	TreeID        string                `json:"tree_id,omitempty" doc:"Shared by the forks of one call."`
	Promoted      bool                  `json:"promoted,omitempty" doc:"Whether a fork has been freed from its parent."`
	FromSnapshot  string                `json:"from_snapshot,omitempty" doc:"The snapshot that it was made from."`
	CreatedAt     time.Time             `json:"created_at" doc:"When it was created."`
	LastError     *string               `json:"last_error" doc:"The latest fault, which stays until a sleep goes well."`
	Trouble       string                `json:"trouble,omitempty" doc:"What is wrong with it now: it has failed, cannot sleep or wake, or has a service that keeps crashing."`
	DeadlineAt    time.Time             `json:"deadline_at,omitzero" doc:"When it is deleted, whatever it is doing."`
	DeletedReason sandbox.DeletedReason `json:"deleted_reason,omitempty" doc:"requested, ttl, deadline, run_limit, unvisited, create_failed, parent_deleted or sibling_promoted."`
	Usage         *sandbox.Meter        `json:"usage,omitempty" doc:"All that a deleted sandbox used."`
}

type egressView struct {
	Allow []string `json:"allow,omitempty"`
	Deny  []string `json:"deny,omitempty"`
}

type portStateView struct {
	sandbox.Port
	URL       string `json:"url" doc:"For a tcp port, a URL with the scheme tcp at its edge port, or else with the scheme tls at the shared port, or else empty."`
	Listening *bool  `json:"listening,omitempty" doc:"Given by the ports routes only."`
}

type serviceStateView struct {
	sandbox.Service
	Running  *bool  `json:"running,omitempty" doc:"Given by the services routes only, as are the next two."`
	Restarts *int   `json:"restarts,omitempty"`
	LastExit string `json:"last_exit,omitempty" doc:"How the previous run ended, with the tail of its output."`
}

func viewSandbox(ctx context.Context, r sandbox.Record) sandboxView {
	view := sandboxView{
		ID: r.ID, Name: r.Name, Workspace: r.Workspace, Template: r.Template, TemplateID: r.TemplateID, State: r.State, Status: r.State,
		Ready: r.State == sandbox.Running, Persistent: r.Persistent, Epoch: r.Epoch, Durability: cmp.Or(r.Durability, sandbox.LocalOnly),
		CPU: r.CPU, MemoryMB: r.MemoryMB, DiskGB: r.DiskGB, Metadata: map[string]string{},
		Ports: viewPorts(ctx, r, nil), Services: viewServices(r, nil), BootMS: r.BootMS, BootMode: r.BootMode,
		Egress: egressView(r.Egress.Entries()), GuestIP: r.GuestIP, Host: r.Host, Runtime: r.Runtime, CreatedAt: r.CreatedAt, DeletedReason: r.DeletedReason,
		FromSnapshot: r.SnapshotID, Archived: r.Archived, ReplicatedAt: r.ReplicatedAt, Network: r.Network, Volumes: r.Volumes, Secrets: r.SecretNames,
		Trouble: r.Trouble(), DeadlineAt: r.DeadlineAt,
	}
	maps.Copy(view.Metadata, r.Metadata)
	if r.LastError != "" {
		view.LastError = &r.LastError
	}
	if r.ParentID != uuid.Nil {
		view.ParentID, view.TreeID, view.Promoted = new(r.ParentID.String()), r.TreeID, r.Promoted
	}
	if r.Successor != uuid.Nil {
		view.Successor = r.Successor.String()
	}
	if r.State == sandbox.Deleted {
		view.Usage, view.Durability, view.ReplicatedAt = &r.Meter, sandbox.LocalOnly, time.Time{}
	}
	return view
}

func viewSandboxes(ctx context.Context, records []sandbox.Record) []sandboxView {
	views := make([]sandboxView, len(records))
	for i, record := range records {
		views[i] = viewSandbox(ctx, record)
	}
	return views
}

// viewPorts lists the declared ports and, given the agent's view, the others that listen.
func viewPorts(ctx context.Context, r sandbox.Record, inside *sandbox.Inside) []portStateView {
	settings := map[int]sandbox.PortSettings{}
	if inside != nil {
		for _, port := range inside.Listening {
			if settings[port] = (sandbox.PortSettings{Visibility: sandbox.Private}); r.IsPublic(port) {
				settings[port] = sandbox.PortSettings{Visibility: sandbox.Public}
			}
		}
	}
	for _, port := range r.Ports {
		settings[port.Port] = port.PortSettings
	}
	views := []portStateView{}
	for _, port := range slices.Sorted(maps.Keys(settings)) {
		view := portStateView{Port: sandbox.Port{Port: port, PortSettings: settings[port]}}
		view.URL = portURL(ctx, r.ID, view.Port)
		if inside != nil {
			view.Listening = new(slices.Contains(inside.Listening, port))
		}
		views = append(views, view)
	}
	return views
}

func viewServices(r sandbox.Record, inside *sandbox.Inside) []serviceStateView {
	views := []serviceStateView{}
	for _, service := range r.Services {
		view := serviceStateView{Service: service}
		if inside != nil {
			status := inside.Services[service.Name]
			view.Running, view.Restarts, view.LastExit = &status.Running, &status.Restarts, status.LastExit
		}
		views = append(views, view)
	}
	slices.SortFunc(views, func(a, b serviceStateView) int { return cmp.Compare(a.Name, b.Name) })
	return views
}
