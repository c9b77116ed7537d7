package gvisor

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
	bin, _ := filepath.Abs("../../../bin")
	machinetest.Run(t, filepath.Join(bin, "rouse-agent"), func(t *testing.T, block *cell.Block) (machine.Runtime, error) {
		return New(t.Context(), filepath.Join(bin, "rouse-runsc"), block)
	})
}
