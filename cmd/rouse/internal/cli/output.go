package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"

	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

// plain escapes the control characters with which a guest's or a user's text could drive the terminal or forge a row.
func plain(text string) string { return escape(text, "") }

// plainLines is plain for text that may have several lines.
func plainLines(text string) string { return escape(text, "\n\t") }

func escape(text, allowed string) string {
	var out strings.Builder
	for _, r := range text {
		if (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) && !strings.ContainsRune(allowed, r) {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// show prints value as JSON, or else the rows as aligned columns.
func (r run) show(value any, rows ...[]string) error {
	if r.json {
		encoder := json.NewEncoder(os.Stdout)
		encoder.SetEscapeHTML(false)
		return encoder.Encode(value)
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = cmp.Or(plain(cell), "-")
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	return table.Flush()
}

// say is show for one line.
func (r run) say(value any, format string, args ...any) error {
	return r.show(value, []string{fmt.Sprintf(format, args...)})
}

// table prints a whole list, as a JSON array or under headings.
func table[T any](r run, items iter.Seq2[T, error], headings string, row func(T) []string) error {
	all, rows := []T{}, [][]string{strings.Fields(headings)}
	for item, err := range items {
		if err != nil {
			return err
		}
		all, rows = append(all, item), append(rows, row(item))
	}
	return r.show(all, rows...)
}

// itemsOf gives table the result of a call that is not paged.
func itemsOf[T any](items []T, err error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		if err != nil {
			yield(*new(T), err)
			return
		}
		for _, item := range items {
			if !yield(item, nil) {
				return
			}
		}
	}
}

// fields makes rows of alternating names and values, and leaves out the rows whose value is empty.
func fields(pairs ...string) (rows [][]string) {
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" {
			rows = append(rows, pair)
		}
	}
	return rows
}

func label(s rouse.SandboxInfo) string { return cmp.Or(s.Name, s.ID) }

func age(t time.Time) string { return humanize.Time(t) }

func pairs(values map[string]string) string {
	var all []string
	for _, key := range slices.Sorted(maps.Keys(values)) {
		all = append(all, key+"="+values[key])
	}
	return strings.Join(all, ", ")
}

// span writes seconds as a flag would take them.
func span(seconds int) string {
	text := (time.Duration(seconds) * time.Second).String()
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(text)
}

func valueOf[T any](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}
