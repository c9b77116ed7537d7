package cell

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"

	"github.com/rouse-proxy/rouse/hostd/internal/cgroup"
	"github.com/rouse-proxy/rouse/hostd/internal/machine"
)

// vacantPrefix starts the name of a cell's folder until the cell has a guest.
const vacantPrefix = "vacant-"

// Vacant makes a cell that has no guest yet. The caller must call Release, even after an error.
func (b *Block) Vacant() (*Cell, error) {
	c := b.cellAt(b.Path(vacantPrefix + rand.Text()[:10]))
	return c, c.Make()
}

// Assign gives a vacant cell to a guest. Its folder moves, with all that is mounted in it.
func (c *Cell) Assign(guest machine.Guest) error {
	dir := c.block.Path(guest.ID.String())
	err := os.Rename(c.Dir, dir)
	if err == nil {
		c.Guest, c.Dir = guest, dir
	}
	return err
}

// removeVacant removes the cells and cgroups that a killed daemon had not yet given to a guest.
func (b *Block) removeVacant(ctx context.Context) error {
	ids, err := b.Holding()
	if err != nil {
		return err
	}
	dirs, _ := filepath.Glob(b.Path(vacantPrefix + "*")) // The pattern is well formed.
	for _, dir := range dirs {
		err = errors.Join(err, b.cellAt(dir).Release(ctx, nil))
	}
	inUse := map[cgroup.Group]bool{}
	for _, id := range ids {
		inUse[b.Cell(machine.Guest{ID: id}).Group] = true
	}
	for _, group := range cgroup.WithPrefix(b.groupPrefix()) {
		if !inUse[group] {
			err = errors.Join(err, group.Destroy(ctx))
		}
	}
	return err
}
