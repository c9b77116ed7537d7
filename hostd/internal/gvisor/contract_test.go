package gvisor

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rouse-proxy/rouse/hostd/internal/machine"
	"github.com/rouse-proxy/rouse/hostd/internal/machine/machinetest"
	"github.com/rouse-proxy/rouse/internal/isolated"
	"github.com/rouse-proxy/rouse/internal/rundir"
)

func TestMain(m *testing.M) {
	isolated.Enter()
	os.Exit(m.Run())
}

func TestContract(t *testing.T) {
	bin, _ := filepath.Abs("../../../bin")
	machinetest.Run(t, filepath.Join(bin, "rouse-agent"), func(t *testing.T, dir *rundir.Dir) machine.Runtime {
		runtime, err := New(t.Context(), filepath.Join(bin, "rouse-runsc"), dir.Run)
		if err != nil {
			t.Fatal(err)
		}
		return runtime
	})
}
