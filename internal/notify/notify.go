// Package notify wakes a goroutine that waits on a channel.
package notify

// Send signals on a channel with a buffer of one, unless a signal is already pending. It never blocks.
func Send(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
