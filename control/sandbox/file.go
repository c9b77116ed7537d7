package sandbox

// FileEntry describes a file, a folder or a link.
type FileEntry struct {
	Name  string `json:"name"`
	IsDir bool   `json:"is_dir" doc:"Also true of a link to a folder when the link itself is asked about."`
	Size  int64  `json:"size"`
	Mode  string `json:"mode" doc:"Octal permissions, such as 0644."`
	MTime int64  `json:"mtime" doc:"Unix seconds."`
	Link  string `json:"link,omitempty" doc:"Where a symbolic link points."`
}

// Folder is a page of a folder's entries, by name.
type Folder struct {
	Path       string          `json:"path"`
	Entries    List[FileEntry] `json:"entries"`
	NextCursor *string         `json:"next_cursor"`
}

// WrittenFile answers an upload.
type WrittenFile struct {
	Path  string `json:"path"`
	Bytes int64  `json:"bytes"`
}

// FileChange is one event of a watch.
type FileChange struct {
	Type  string `json:"type" enum:"ready,create,write,remove,chmod,overflow" doc:"A move is a remove and a create. After overflow, changes were missed."`
	Path  string `json:"path"`
	IsDir bool   `json:"is_dir"`
}
