package sandbox

import (
	"encoding/base64"
	"strings"
	"unicode/utf8"
)

// ExactName returns a file name in base64 if a JSON string could not be trusted to carry it, and otherwise "". A name
// is any bytes, and JSON puts U+FFFD in place of those that are not UTF-8. A name that has a real U+FFFD is given too.
func ExactName(name string) string {
	if !strings.ContainsRune(name, utf8.RuneError) {
		return ""
	}
	return base64.StdEncoding.EncodeToString([]byte(name))
}

// FileEntry describes a file, a folder or a link.
type FileEntry struct {
	Name        string `json:"name"`
	IsDir       bool   `json:"is_dir" doc:"Also true of a link to a folder when the link itself is asked about."`
	Size        int64  `json:"size"`
	Mode        string `json:"mode" doc:"Octal permissions, such as 0644."`
	MTime       int64  `json:"mtime" doc:"Unix seconds."`
	Link        string `json:"link,omitempty" doc:"Where a symbolic link points."`
	NameBase64  string `json:"name_base64,omitempty" doc:"The bytes of name, if they are not UTF-8."`
	LinkBase64  string `json:"link_base64,omitempty" doc:"The bytes of link, if they are not UTF-8."`
	Path        string `json:"path,omitempty" doc:"The absolute path. The entries of a folder have none."`
	Owner       string `json:"owner,omitempty" doc:"A user's name, or a UID that has none."`
	Group       string `json:"group,omitempty"`
	Target      string `json:"target,omitempty" doc:"The absolute path at which a symbolic link ends, if that exists."`
	TargetIsDir bool   `json:"target_is_dir,omitempty"`
	// Attributes is a pointer because FileEntry is released as a comparable type.
	Attributes *map[string]string `json:"attributes,omitempty" doc:"The extended attributes whose names start with user. The entries of a folder have none."`
}

// Folder is a page of a folder's entries, by name.
type Folder struct {
	Path       string          `json:"path"`
	Entries    List[FileEntry] `json:"entries"`
	NextCursor *string         `json:"next_cursor"`
	PathBase64 string          `json:"path_base64,omitempty" doc:"The bytes of path, if they are not UTF-8."`
}

// WrittenFile answers an upload.
type WrittenFile struct {
	Path       string `json:"path"`
	Bytes      int64  `json:"bytes"`
	PathBase64 string `json:"path_base64,omitempty" doc:"The bytes of path, if they are not UTF-8."`
}

// FileChange is one event of a watch.
type FileChange struct {
	Type       string `json:"type" enum:"ready,create,write,remove,chmod,overflow" doc:"A move is a remove and a create. After overflow, changes were missed."`
	Path       string `json:"path"`
	IsDir      bool   `json:"is_dir"`
	PathBase64 string `json:"path_base64,omitempty" doc:"The bytes of path, if they are not UTF-8."`
	// Cause is given only to a watch that asks for details.
	Cause string `json:"cause,omitempty" hidden:"true"`
}

// The causes of a FileChange.
const (
	ChangedByMove   = "move"   // both halves of a move
	ChangedByUpload = "upload" // the create of a file that a call has written
)

// WatchedChanges is what a watch has seen since it was last asked. Path is the absolute path of its folder.
type WatchedChanges struct {
	Path    string           `json:"path"`
	Changes List[FileChange] `json:"changes"`
}

// Unpacked is what an archive has written.
type Unpacked struct {
	Files int   `json:"files" doc:"Its entries other than folders."`
	Bytes int64 `json:"bytes"`
}

// InHome reports whether a path is ~, which is the user's home folder, or is under it.
func InHome(path string) bool { return strings.HasPrefix(path+"/", "~/") }
