// Package notify wakes a goroutine that waits on a channel.
package notify

// Send gives a channel with room for one value that value, unless it has it already. It never blocks.
func Send(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
