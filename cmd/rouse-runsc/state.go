package main

import (
	"reflect"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/metric"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/pkg/sentry/vfs"
)

// exportState lets the host daemon ask what gVisor does not tell: whether the guest is frozen, and whether a
// checkpoint would harm it. Metrics are the one way to add an answer to the sentry's control socket.
func exportState() {
	for name, ofFrozen := range map[string]func(*kernel.Kernel) uint64{
		"frozen":                func(*kernel.Kernel) uint64 { return 1 },
		"deleted_bytes":         func(k *kernel.Kernel) uint64 { return findDeleted(k).bytes },
		"deleted_linked_files":  func(k *kernel.Kernel) uint64 { return findDeleted(k).linked },
		"deleted_special_files": countDeletedSpecial,
		"kept_connections":      keepConnections, // The daemon asks before each checkpoint.
	} {
		metric.MustRegisterCustomUint64Metric("/rouse/"+name, metric.Uint64Metadata{Description: name}, func(...*metric.FieldValue) uint64 {
			if k := runningKernel.Load(); k != nil && k.IsPaused() {
				return ofFrozen(k)
			}
			return 0
		})
	}
}

// goferPackage is the gVisor package that keeps the files of the guest's root. It exports none of what is needed
// here, so its structures are read by reflection, while nothing can change them. The black-box tests of sleeping
// files fail if an upgrade renames a field.
const goferPackage = "gvisor.dev/gvisor/pkg/sentry/fsimpl/gofer"

// ofGofer returns the struct behind impl, and whether it is one of goferPackage.
func ofGofer(impl any) (reflect.Value, bool) {
	value := reflect.Indirect(reflect.ValueOf(impl))
	return value, value.Type().PkgPath() == goferPackage
}

// dentry is one name of a file, which may be deleted and still open.
type dentry struct{ reflect.Value }

func (d dentry) inode() reflect.Value { return d.FieldByName("inode").Elem() }
func (d dentry) isDeleted() bool      { return atomicField(d.Value, "deleted") != 0 }
func (d dentry) fileType() uint64     { return atomicField(d.inode(), "mode") & unix.S_IFMT }

// hasOtherNames reports whether a deleted regular file still has another hard link. Neither link count is enough
// alone: gVisor's does not fall when a rename replaces the file, and the host's does not fall for a file of the
// template that was never written.
func (d dentry) hasOtherNames() bool {
	inode := d.inode()
	var onHost unix.Stat_t
	if atomicField(inode, "nlink") == 0 {
		return false
	} else if unix.Fstat(int(inode.FieldByName("impl").Elem().Elem().FieldByName("controlFD").Int()), &onHost) != nil {
		return true
	}
	// The guest's disk has 32-bit inode numbers, and the overlay sets a higher bit for the template's files.
	fromTemplate, written := onHost.Ino>>32 != 0, inode.FieldByName("writeFD").FieldByName("value").Int() >= 0
	return onHost.Nlink > 0 && (written || !fromTemplate)
}

func atomicField(of reflect.Value, name string) uint64 {
	return of.FieldByName(name).FieldByName("value").Uint()
}

// deletedFiles describes the regular files that are deleted and still open or mapped. A checkpoint copies each into
// the sentry's heap, and a restore writes it to a new file. So a deleted file that has another hard link would no
// longer be the same file as that link.
type deletedFiles struct{ bytes, linked uint64 }

func findDeleted(k *kernel.Kernel) (found deletedFiles) {
	seen := map[uintptr]bool{}
	for _, filesystem := range k.VFS().GetFilesystems() {
		if files, ok := ofGofer(filesystem.Impl()); ok {
			for item := files.FieldByName("syncableDentries").FieldByName("head"); !item.IsNil(); item = item.Elem().FieldByName("next") {
				if d := (dentry{item.Elem().FieldByName("d").Elem()}); d.isDeleted() && d.fileType() == unix.S_IFREG {
					inode := d.inode()
					if found.bytes += atomicField(inode, "size"); seen[inode.UnsafeAddr()] || d.hasOtherNames() {
						found.linked++
					}
					seen[inode.UnsafeAddr()] = true
				}
			}
		}
		filesystem.DecRef(k.SupervisorContext())
	}
	return found
}

// countDeletedSpecial counts the descriptors of deleted FIFOs, sockets, links and devices, on which a checkpoint
// panics. Some of those files exist only in the sentry and are on none of the filesystem's lists, so it searches
// the processes' descriptor tables.
func countDeletedSpecial(k *kernel.Kernel) (count uint64) {
	tables := map[*kernel.FDTable]bool{nil: true}
	for _, task := range k.TaskSet().Root.Tasks() {
		var table *kernel.FDTable
		if task.WithMuLocked(func(t *kernel.Task) { table = t.FDTable() }); tables[table] {
			continue
		}
		tables[table] = true
		table.ForEach(k.SupervisorContext(), func(_ int32, file *vfs.FileDescription, _ kernel.FDFlags) bool {
			value, ok := ofGofer(file.Dentry().Impl())
			if d := (dentry{value}); ok && d.isDeleted() && d.fileType() != unix.S_IFREG && d.fileType() != unix.S_IFDIR {
				count++
			}
			return true
		})
	}
	return count
}
