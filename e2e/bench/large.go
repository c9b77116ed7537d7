package main

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/rouse-proxy/rouse/internal/rig"
)

const gigabyte = 1024

// measureSizes plots the wake against the memory in use, and times what else depends on it.
func measureSizes(b *bench) {
	versions := startVersions(b)
	var sides []func() float64
	var curves [2][]point
	sizes := []int{0, 256, gigabyte, 2 * gigabyte}
	var all []sleeper
	for _, megabytes := range sizes {
		for _, v := range versions {
			s := v.startRandom(megabytes)
			s.rest()
			all, sides = append(all, s), append(sides, s.coldWake(s.request))
		}
	}
	took := interleave(*largeRounds, sides...)
	for i, megabytes := range sizes {
		for v := range versions {
			curves[v] = append(curves[v], point{megabytes, took[2*i+v].median()})
		}
		b.compare(fmt.Sprintf("First byte with %d MB in use", megabytes), "%.0f ms", took[2*i].median(), theRelease, took[2*i+1].median(), goal{})
	}
	b.compare("First byte with 2 GB in use", "%.0f ms", took[2*len(sizes)-2].median(), "an empty heap", took[0].median(), atMost(2, 1.2))
	if *curveFile != "" {
		rig.Must(b, os.WriteFile(*curveFile, plotCurves(curves), 0o644))
	}
	measureGigabyte(b, all[2*slices.Index(sizes, gigabyte):][:2])
	for _, s := range all {
		s.delete()
	}
}

// measureGigabyte takes a resting sleeper of each version.
func measureGigabyte(b *bench, pair []sleeper) {
	var hibernations, forks [2]samples
	side := func(v int) func() float64 {
		return func() float64 {
			s := pair[v]
			took := s.timedCold(func() { s.Get("/hog").Want(http.StatusOK) })
			var child guest
			forks[v] = append(forks[v], timed(func() { child = s.in(s.Fork(1)[0]); child.request() }))
			child.delete()
			hibernations[v] = append(hibernations[v], s.rest())
			return took
		}
	}
	took := interleave(*largeRounds, side(0), side(1))
	b.compare("A wake, then reading all of 1 GB", "%.0f ms", took[0].median(), theRelease, took[1].median(), atMost(1.3, 1))
	b.compare("Hibernate with 1 GB", "%.0f ms", hibernations[0].median(), theRelease, hibernations[1].median(), atMost(1.1, 0.5))
	b.compare("Fork with 1 GB, to its first byte", "%.0f ms", forks[0].median(), theRelease, forks[1].median(), atMost(1.1, 0.5))
}

// measureHolders wakes real runtimes, with little and with much in use.
func measureHolders(b *bench) {
	versions := startVersions(b)
	for name := range strings.SplitSeq(*holderNames, ",") {
		for _, size := range []struct {
			megabytes, rounds int
			want              goal
		}{{0, 3 * *largeRounds, atMost(1.1, 0.8)}, {*heldMB, *largeRounds, atMost(0.6, 0.3)}} {
			ours, theirs := versions[0].startHolder(holders[name], size.megabytes), versions[1].startHolder(holders[name], size.megabytes)
			inUse := rssOf(ours.Sandbox)
			ours.rest()
			theirs.rest()
			took := interleave(size.rounds, ours.coldWake(ours.request), theirs.coldWake(theirs.request))
			b.compare(fmt.Sprintf("First byte, %s with %.0f MB in use", ours.app.name, inUse), "%.0f ms", took[0].median(), theRelease, took[1].median(), size.want)
			ours.delete()
			theirs.delete()
		}
	}
}

// measureDisk weighs what sleepers store.
func measureDisk(b *bench) {
	var node, forks [2]float64
	for i, v := range startVersions(b) {
		s := v.startHolder(holders["node"], 150)
		// Later sleeps leave dead chunks in the packs, so the figure is of the tenth.
		for range 10 {
			s.request()
			s.rest()
		}
		node[i] = diskOf(s)
		s.delete()

		parent := v.startRandom(128)
		var children []sleeper
		for _, fork := range parent.Fork(8) {
			children = append(children, sleeper{parent.in(fork), v})
		}
		for _, child := range slices.Concat(children, children) {
			child.request()
			child.rest()
		}
		forks[i] = diskOf(children...)
		parent.delete()
	}
	b.compare("Disk for a sleeper with 150 MB of Node objects", "%.0f MB", node[0], theRelease, node[1], atMost(0.35, 0.2))
	b.compare("Disk for 8 sleeping forks with 128 MB of random data", "%.0f MB", forks[0], theRelease, forks[1], atMost(0.25, 0.15))
}
