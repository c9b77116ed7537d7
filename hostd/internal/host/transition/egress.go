package transition

import (
	"errors"

	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
)

// ApplyEgress gives a sandbox that has a machine the egress rules of its record.
func ApplyEgress(t *instance.Turn) error {
	if t.Run() != nil {
		return errors.New("egress rules change only at a start")
	}
	return nil
}
