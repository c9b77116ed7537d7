package firecracker

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rouse-proxy/rouse/hostd/internal/cell"
	"github.com/rouse-proxy/rouse/hostd/internal/machine"
	"github.com/rouse-proxy/rouse/hostd/internal/machine/machinetest"
	"github.com/rouse-proxy/rouse/internal/isolated"
)

func TestMain(m *testing.M) {
	isolated.Enter()
	os.Exit(m.Run())
}

func TestContract(t *testing.T) {
	program := os.Getenv("ROUSE_TEST_FIRECRACKER")
	if program == "" {
		t.Skip("NOT RUN: this needs KVM, Firecracker and a guest kernel; see `make test-firecracker`")
	}
	bin, _ := filepath.Abs("../../../bin")
	config := Config{Firecracker: program, Jailer: filepath.Join(filepath.Dir(program), "jailer"), Kernel: os.Getenv("ROUSE_TEST_KERNEL")}
	machinetest.Run(t, filepath.Join(bin, "rouse-agent"), func(t *testing.T, block *cell.Block) (machine.Runtime, error) {
		return New(t.Context(), config, block)
	})
}
