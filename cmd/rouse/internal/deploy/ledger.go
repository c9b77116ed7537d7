package deploy

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"unicode/utf8"

	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

const (
	ledgerPath    = "/var/lib/rouse-deploy.json"
	ledgerVersion = 1
)

// ledger is kept in the sandbox, as a file of each release. It distinguishes the files that a deploy put there from those that the app made.
type ledger struct {
	Version int `json:"version"`
	// Source is the folder that was deployed.
	Source string `json:"source"`
	Files  stamps `json:"files"`
	// Pending has what a deploy by the first release may have sent, if it did not finish.
	Pending stamps `json:"pending,omitempty"`
	// Tried is the service of a first deploy that failed, so that the next try can leave out the flags that were right.
	Tried *rouse.Service `json:"tried,omitempty"`
}

// stamp is what a path holds.
type stamp struct {
	Mode fs.FileMode `json:"mode"`
	// Content is a file's digest or a link's target.
	Content string `json:"content,omitempty"`
}

// stamps maps each path to its stamp. JSON cannot hold a name that is not UTF-8, so such a name is stored as a NUL, which
// no name contains, followed by base64.
type stamps map[string]stamp

func (all stamps) MarshalJSON() ([]byte, error) {
	return json.Marshal(all.recode(func(name string) string {
		if utf8.ValidString(name) {
			return name
		}
		return "\x00" + base64.StdEncoding.EncodeToString([]byte(name))
	}))
}

func (all *stamps) UnmarshalJSON(data []byte) error {
	err := json.Unmarshal(data, (*map[string]stamp)(all))
	*all = all.recode(func(name string) string {
		if encoded, ok := strings.CutPrefix(name, "\x00"); ok {
			raw, _ := base64.StdEncoding.DecodeString(encoded) // A damaged name matches no file.
			return string(raw)
		}
		return name
	})
	return err
}

func (all stamps) recode(code func(string) string) map[string]stamp {
	recoded := make(map[string]stamp, len(all))
	for name, s := range all {
		recoded[code(name)] = stamp{s.Mode, code(s.Content)}
	}
	return recoded
}

// in reports whether all has the same content at name, whatever its permissions.
func (s stamp) in(all stamps, name string) bool {
	other, found := all[name]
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

func (l ledger) encode() []byte {
	l.Version = ledgerVersion
	data, _ := json.Marshal(l) // It has only strings and numbers.
	return data
}
