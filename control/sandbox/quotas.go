package sandbox

// Quotas bound what a workspace may create. A nil field is no limit. They never refuse a wake.
type Quotas struct {
	Sandboxes        *int64 `json:"sandboxes" required:"false" minimum:"0" doc:"Sandboxes that are not deleted."`
	MemoryMB         *int64 `json:"memory_mb" required:"false" minimum:"0" doc:"The sum of memory_mb over those sandboxes, asleep or not."`
	Snapshots        *int64 `json:"snapshots" required:"false" minimum:"0"`
	CreatesPerMinute *int64 `json:"creates_per_minute" required:"false" minimum:"0" doc:"New sandboxes, forks included."`
}

// Check refuses a negative quota.
func (q Quotas) Check() error {
	for name, limit := range map[string]*int64{"sandboxes": q.Sandboxes, "memory_mb": q.MemoryMB, "snapshots": q.Snapshots, "creates_per_minute": q.CreatesPerMinute} {
		if limit != nil && *limit < 0 {
			return Invalid(name, "cannot be negative; null means no limit")
		}
	}
	return nil
}
