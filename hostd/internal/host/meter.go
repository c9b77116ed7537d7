package host

import (
	"context"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/disk"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
)

// meterPeriod is how often a machine's meter is saved, and so the most running time that a power cut leaves uncounted.
const meterPeriod = time.Minute

// meter returns the sandbox's meter as of now, when it enters m. It runs in a turn.
func (b *box) meter(m manifest.Manifest) sandbox.Meter {
	was := b.record()
	meter := was.Meter.Until(time.Now(), was.State).Plus(b.spent)
	if meter.StoredBytes = 0; m.Record.State != sandbox.Deleted {
		meter.StoredBytes = storedBytes(b.dir, m.Image)
	}
	return meter
}

// storedBytes returns the room that the disk and the memory image in dir take.
func storedBytes(dir string, image manifest.Image) (total int64) {
	paths := []string{disk.Path(dir)}
	for name := range image {
		paths = append(paths, filepath.Join(manifest.ImageDir(dir), name))
	}
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			total += info.Sys().(*syscall.Stat_t).Blocks * 512
		}
	}
	return total
}

// keepMeter saves the meter from time to time, for as long as r lives.
func (b *box) keepMeter(r *run) {
	for ticks := time.Tick(meterPeriod); ; {
		select {
		case <-ticks:
		case <-r.life.Done():
			return
		}
		_, _ = b.inTurn(r.life, func(context.Context) error {
			if b.current() == r {
				b.settle(b.manifest())
			}
			return nil
		})
	}
}
