package store

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// words are those of a search, in lower case.
type words []word

type word struct {
	text string
	// stored are its parts between equals signs, as JSON writes them.
	stored []string
}

func wordsOf(search string) (all words) {
	for text := range strings.FieldsSeq(fold(search)) {
		quoted, _ := json.Marshal(text) // Any string can be written.
		all = append(all, word{text, strings.Split(string(quoted[1:len(quoted)-1]), "=")})
	}
	return all
}

// mayBeIn rules out most records by their JSON, which is many times faster than decoding them.
func (all words) mayBeIn(record string) bool {
	if len(all) > 0 {
		record = fold(record)
	}
	lacks := func(part string) bool { return !strings.Contains(record, part) }
	return !slices.ContainsFunc(all, func(w word) bool { return slices.ContainsFunc(w.stored, lacks) })
}

func (all words) areIn(record sandbox.Record) bool {
	if len(all) == 0 {
		return true
	}
	fields := []string{record.Name, record.ID.String(), record.Template}
	for key, value := range record.Metadata {
		fields = append(fields, key+"="+value)
	}
	text := fold(strings.Join(fields, " "))
	return !slices.ContainsFunc(all, func(w word) bool { return !strings.Contains(text, w.text) })
}
