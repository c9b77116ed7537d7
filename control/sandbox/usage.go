package sandbox

import "time"

// Usage is what a machine holds now, and what it has used since it started.
type Usage struct {
	RSSBytes   int64   `json:"rss_bytes"`
	CPUSeconds float64 `json:"cpu_seconds"`
	BytesIn    int64   `json:"bytes_in"`
	BytesOut   int64   `json:"bytes_out"`
}

// Meter is what a sandbox has used over its life, up to At. It is stored with the record.
type Meter struct {
	At                time.Time `json:"at"`
	RunningSeconds    float64   `json:"running_seconds"`
	PausedSeconds     float64   `json:"paused_seconds"`
	HibernatedSeconds float64   `json:"hibernated_seconds"`
	StoppedSeconds    float64   `json:"stopped_seconds" doc:"Includes the time as failed."`
	StoredBytes       int64     `json:"stored_bytes" doc:"Its disk and memory image, with the blocks that they share with others."`
	StoredGiBSeconds  float64   `json:"stored_gib_seconds"`
	CPUSeconds        float64   `json:"cpu_seconds"`
	BytesIn           int64     `json:"bytes_in" doc:"Over the guest's network link, which also carries previews and API calls."`
	BytesOut          int64     `json:"bytes_out"`
}

// Until returns the meter at now, for a sandbox that has been in state since At.
func (m Meter) Until(now time.Time, state State) Meter {
	if state == Deleted {
		return m
	}
	seconds := max(now.Sub(m.At).Seconds(), 0)
	if m.At.IsZero() {
		seconds = 0
	}
	switch state {
	case Running:
		m.RunningSeconds += seconds
	case Paused:
		m.PausedSeconds += seconds
	case Hibernated:
		m.HibernatedSeconds += seconds
	case Stopped, Failed:
		m.StoppedSeconds += seconds
	}
	m.StoredGiBSeconds += seconds * float64(m.StoredBytes) / (1 << 30)
	m.At = now.UTC()
	return m
}

// Plus returns the meter with what a machine has used.
func (m Meter) Plus(used Usage) Meter {
	m.CPUSeconds += used.CPUSeconds
	m.BytesIn += used.BytesIn
	m.BytesOut += used.BytesOut
	return m
}
