package session

import (
	"context"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/internal/retry"
)

// loadSpan is the time over which the use of the CPU is measured.
const loadSpan = 200 * time.Millisecond

// Load is what a running sandbox is using, and what it may use.
type Load struct {
	CoresUsed, Cores             float64
	MemoryUsedBytes, MemoryBytes int64
	DiskUsedBytes, DiskBytes     int64
}

// Load measures the sandbox. It wakes nothing, and returns nil if the sandbox is not running.
func (s Sandbox) Load(ctx context.Context) (*Load, error) {
	first, err := s.Inspect(ctx)
	if err != nil || first.Report.Record.State != sandbox.Running {
		return nil, err
	} else if err := first.Report.Record.RequireOfAgent(sandbox.FeatureFileDetails); err != nil {
		return nil, err
	}
	began := time.Now()
	retry.Pause(ctx, loadSpan)
	second, err := s.Inspect(ctx)
	record, used := second.Report.Record, second.Report.Usage
	if err != nil || second.Inside == nil || record.Epoch != first.Report.Record.Epoch {
		return nil, err
	}
	return &Load{
		CoresUsed: min((used.CPUSeconds-first.Report.Usage.CPUSeconds)/time.Since(began).Seconds(), record.CPU), Cores: record.CPU,
		MemoryUsedBytes: used.RSSBytes, MemoryBytes: int64(record.MemoryMB) << 20,
		DiskUsedBytes: second.Inside.DiskUsedBytes, DiskBytes: second.Inside.DiskBytes,
	}, nil
}
