//go:build nofence

package replication

const fencing = false
