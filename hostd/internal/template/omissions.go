package template

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// omissions are what an import leaves out, by kind. An image can have any number, so only the first of each kind is kept.
type omissions map[string]omission

type omission struct {
	first string
	count int
}

func (o *omissions) add(kind, example string) {
	if *o == nil {
		*o = omissions{}
	}
	(*o)[kind] = omission{cmp.Or((*o)[kind].first, example), (*o)[kind].count + 1}
}

func (o omissions) describe() (lines []string) {
	for _, kind := range slices.Sorted(maps.Keys(o)) {
		line := fmt.Sprintf("%s: %.100q", kind, o[kind].first)
		if more := o[kind].count - 1; more > 0 {
			line += fmt.Sprintf(" and %d more", more)
		}
		lines = append(lines, line)
	}
	return lines
}
