package agentapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"
)

// Extent is a range of a disk, in bytes.
type Extent struct {
	Offset int64 `json:"o"`
	Length int64 `json:"n"`
}

// MaxExtents is the most that an agent lists at once. They fit in maxAnswer.
const MaxExtents = 100_000

// WithFreeSpace calls use with the free blocks of a virtual machine's disk, whose image takes allocated bytes. If little of that is free, it
// lists none. The guest writes nothing to its disk until use returns, even if ctx ends first. It needs sandbox.FeatureFreeSpace.
func (c *Client) WithFreeSpace(ctx context.Context, allocated int64, use func([]Extent) error) error {
	conn, err := c.open(ctx, fmt.Sprint("/free-space?allocated=", allocated))
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
	var free []Extent
	if err := json.NewDecoder(io.LimitReader(conn, maxAnswer)).Decode(&free); err != nil {
		return err
	}
	err = use(free)
	// One byte lets the guest write again, as the connection's end would. The agent hangs up once it has done that.
	_, sendErr := conn.Write([]byte{0})
	_, endErr := io.Copy(io.Discard, conn)
	return errors.Join(err, sendErr, endErr)
}
