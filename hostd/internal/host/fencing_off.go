//go:build nofence

package host

const fencing = false
