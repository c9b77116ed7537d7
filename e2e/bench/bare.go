package main

import "github.com/rouse-proxy/rouse/internal/rig"

// bare is an app on the runtime alone, with no cgroup or manifest, and with its disk and network set up beforehand.
type bare interface {
	boot()
	pause()
	resume()
	// checkpoint writes the memory of a paused guest, and restore starts from that.
	checkpoint()
	restore()
	delete()
	// tidy undoes what the last machine left, before the next one. It is never timed.
	tidy()
}

const guestIP = "192.0.0.2"

// baseline is a bare guest that is running.
type baseline struct {
	bare
	b *bench
	// name is the runtime's, as the table says it.
	name string
}

// startBaseline gives the runtime the app and the settings of one of Rouse's guests. There can be one at a time.
func startBaseline(like guest) baseline {
	base := baseline{b: like.b, name: "runsc"}
	if rig.OnFirecracker {
		base.bare, base.name = newBareVM(like), "Firecracker"
	} else {
		base.bare = newBareSentry(like)
	}
	base.tidy()
	base.boot()
	like.b.Cleanup(base.delete)
	base.request()
	return base
}

func (base baseline) request() { rig.Must(base.b, site{guestIP + ":3000", "bare"}.firstAnswer()) }

// Each of these is a side of a comparison.

func (base baseline) fromPaused() float64 {
	base.pause()
	return timed(func() { base.resume(); base.request() })
}

func (base baseline) fromImage() float64 {
	base.pause()
	base.checkpoint()
	return base.replace(base.restore)
}

func (base baseline) fromNothing() float64 { return base.replace(base.boot) }

func (base baseline) copy() float64 {
	return timed(func() { base.pause(); base.checkpoint() }) + base.replace(base.restore)
}

func (base baseline) remove() float64 {
	took := timed(base.delete)
	base.tidy()
	base.boot()
	base.request()
	return took
}

func (base baseline) replace(start func()) float64 {
	base.delete()
	base.tidy()
	return timed(func() { start(); base.request() })
}
