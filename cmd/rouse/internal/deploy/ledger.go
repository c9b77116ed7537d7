package deploy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"

	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

const (
	ledgerPath    = "/var/lib/rouse-deploy.json"
	ledgerVersion = 1
)

// ledger is kept in the sandbox. It tells the files that a deploy put there from those that the app made.
type ledger struct {
	Version int `json:"version"`
	// Source is the folder that was deployed.
	Source string           `json:"source"`
	Files  map[string]stamp `json:"files"`
	// Pending has what a deploy that did not finish may have sent.
	Pending map[string]stamp `json:"pending,omitempty"`
}

// stamp is what a path holds.
type stamp struct {
	Mode fs.FileMode `json:"mode"`
	// Content is a file's digest or a link's target.
	Content string `json:"content,omitempty"`
}

// in reports whether stamps has the same content at name, whatever its permissions.
func (s stamp) in(stamps map[string]stamp, name string) bool {
	other, found := stamps[name]
	return found && other.Mode.Type() == s.Mode.Type() && other.Content == s.Content
}

func readLedger(ctx context.Context, s *rouse.Sandbox) (kept ledger, _ error) {
	data, err := s.ReadFile(ctx, ledgerPath)
	if errors.Is(err, rouse.ErrNotFound) {
		return kept, nil
	} else if err != nil {
		return kept, err
	}
	if json.Unmarshal(data, &kept) != nil || kept.Version != ledgerVersion {
		return kept, fmt.Errorf("%s in the sandbox is damaged, or from a newer Rouse; remove it to send every file again", ledgerPath)
	}
	return kept, nil
}

func (l ledger) write(ctx context.Context, s *rouse.Sandbox) error {
	l.Version = ledgerVersion
	data, _ := json.Marshal(l) // It has only strings and numbers.
	return s.WriteFile(ctx, ledgerPath, data, 0o600)
}
