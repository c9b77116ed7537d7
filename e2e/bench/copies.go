package main

// measureCopies times a fork up to the copy's first answer, and the deletion of that running copy.
func measureCopies(b *bench) {
	parent := startGuest(b, startUp(b), apps["go"])
	base := startBaseline(parent)
	var deleted, removed samples
	took := interleave(*wakes, func() float64 {
		var child guest
		defer func() { deleted = append(deleted, timed(child.delete)) }()
		return timed(func() { child = parent.in(parent.Fork(1)[0]); child.request() })
	}, func() float64 {
		defer func() { removed = append(removed, base.remove()) }()
		return base.copy()
	})
	b.compare("One fork, to its first byte", "%.0f ms", took[0].median(), "bare "+base.name+" checkpoint and restore", took[1].median(), atMost(1.3, 0.8))
	b.compare("Delete", "%.1f ms", deleted.median(), "bare "+base.name+" delete", removed.median(), atMost(1.5, 1))
}
