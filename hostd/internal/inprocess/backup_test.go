package inprocess

import (
	"bytes"
	"cmp"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/internal/rig"
	"github.com/rouse-proxy/rouse/internal/sparsetar"
)

func TestBackupBringsBackAReplicatedSandboxWithoutItsBucket(t *testing.T) {
	t.Parallel()
	from, to := startCluster(t, options{storage: true}), startCluster(t, options{})
	s := from.CreateApp()
	s.Get("/count").WantBody("1")
	from.replicate(s)
	var file bytes.Buffer
	rig.Must(t, sparsetar.Compress(&file, func(archive io.Writer) error {
		return from.hosts[0].host.Backups.Backup(t.Context(), archive, "restored")
	}))
	s.API("DELETE", "", "").Want(204)

	rig.Must(t, cmp.Or(sparsetar.Extract(t.Context(), &file, to.dir), os.WriteFile(filepath.Join(to.dir, "restored", "agent"), nil, 0o600)))
	to.addHost("restored")
	s.Via(to.Client).Get("/count").WantBody("2").WantWake("hibernated")
}

func TestWorkspaceHasOneExportAtATime(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{})
	s, other := c.CreateApp(), c.CreateApp()
	rig.Must(t, c.hosts[0].host.Backups.Export(t.Context(), uuid.MustParse(s.ID), func() io.Writer {
		other.API("GET", "/export", "").WantProblem(429, "RATE_LIMITED")
		return io.Discard
	}))
	other.API("GET", "/export", "").Want(200)
}
