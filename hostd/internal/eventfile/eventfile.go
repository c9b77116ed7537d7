// Package eventfile keeps the events that Redis has handed over to a sandbox's host, in the sandbox's folder.
package eventfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/internal/durable"
	"github.com/rouse-proxy/rouse/internal/history"
)

// The file has a sandbox.Event on each line, in any order and perhaps twice. Its name has the format's version, and begins
// as those of the logs do, which a replica of any release holds.
const name = "log.events.v1.jsonl"

// The file is cut down to history.Length events whenever it has grown by tidyEvery.
const tidyEvery = 512 << 10

// Append adds events, and syncs them.
func Append(dir string, events []sandbox.Event) error {
	path := filepath.Join(dir, name)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	before, seekErr := file.Seek(0, io.SeekEnd)
	added, err := encode(events).WriteTo(file)
	switch err = errors.Join(seekErr, err, file.Sync(), file.Close()); {
	case err != nil:
		return err
	case before/tidyEvery != (before+added)/tidyEvery:
		if events, err = Read(dir); err == nil {
			_, err = durable.Write(path, encode(events), 0o600, nil)
		}
	case before == 0:
		err = durable.Sync(dir)
	}
	return err
}

func encode(events []sandbox.Event) *bytes.Buffer {
	// The leading newline separates these lines from an earlier line that a crash has cut short.
	text := bytes.NewBufferString("\n")
	for _, event := range events {
		_ = json.NewEncoder(text).Encode(event) // It has been JSON before.
	}
	return text
}

// Read returns the latest history.Length events, oldest first.
func Read(dir string) (events []sandbox.Event, _ error) {
	data, err := os.ReadFile(filepath.Join(dir, name))
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	for line := range bytes.Lines(data) {
		var event sandbox.Event
		if json.Unmarshal(line, &event) == nil {
			events = append(events, event)
		}
	}
	events = history.Merge(events)
	return events[max(0, len(events)-history.Length):], nil
}
