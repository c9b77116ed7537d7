package firecracker

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/rouse-proxy/rouse/hostd/internal/agentapi"
)

// writeInitrd writes the guest's first filesystem: the agent as /init, and the
// kernel's modules. The agent is then never on the sandbox's disk, and each boot gets the current one.
func writeInitrd(file, agent, modules string) error {
	var archive cpio
	program, err := os.ReadFile(agent)
	if err != nil {
		return err
	}
	archive.add("init", unix.S_IFREG|0o755, program)
	archive.add(agentapi.ModulesDir, unix.S_IFDIR|0o755, nil)
	entries, err := os.ReadDir(modules)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	for _, entry := range entries {
		module, err := os.ReadFile(filepath.Join(modules, entry.Name()))
		if err != nil {
			return err
		}
		archive.add(path.Join(agentapi.ModulesDir, entry.Name()), unix.S_IFREG|0o644, module)
	}
	archive.add("TRAILER!!!", 0, nil)
	return errors.Join(os.WriteFile(file, archive.Bytes(), 0o644), os.Chmod(file, 0o644))
}

// cpio is an archive in the "newc" format, the one that Linux unpacks at boot.
type cpio struct {
	bytes.Buffer
	inodes int
}

func (c *cpio) add(name string, mode int, content []byte) {
	c.inodes++
	c.WriteString("070701")
	// Inode, mode, user, group, links, time, size, four device numbers, the name's size, checksum.
	for _, field := range []int{c.inodes, mode, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(name) + 1, 0} {
		fmt.Fprintf(c, "%08x", field)
	}
	for _, part := range [][]byte{append([]byte(name), 0), content} {
		c.Write(part)
		c.Write(make([]byte, -c.Len()&3))
	}
}
