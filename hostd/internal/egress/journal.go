package egress

import "os"

// journal keeps a guest's leads in a file for the next daemon. Its writes are not synced, because the file is of no use
// once the machine has ended. Their errors are ignored: after a restart the guest would only have to look a name up again.
type journal struct {
	path string
	// added counts the leads that have been appended since the file was last rewritten.
	added int
}

// add records new leads, which all includes.
func (j *journal) add(found, all leads) {
	if j.added += len(found); j.added > maxLeads {
		j.rewrite(all)
	} else if file, err := os.OpenFile(j.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err == nil {
		_, _ = file.Write(found.encode())
		_ = file.Close()
	}
}

func (j *journal) rewrite(all leads) {
	if j.added = 0; os.WriteFile(j.path+".new", all.encode(), 0o600) == nil {
		_ = os.Rename(j.path+".new", j.path)
	}
}
