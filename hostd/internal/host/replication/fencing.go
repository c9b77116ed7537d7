//go:build !nofence

package replication

// fencing is always on in the product. The cluster test builds a daemon without it, to show that its checker notices.
const fencing = true
