// Package setting reads the declarations of a sandbox's simple settings, and applies, checks and describes them all with
// the same code. The API, the command line and the Caddyfile all take their settings from here.
//
// A setting is a field of a change struct that points to a bool, a whole number, a float64 or a string. nil leaves
// the setting as it is. The stored struct has a field of the same name that is no pointer. The change's field has these tags:
//
//	json       Its name. One that ends in _seconds is a time, which flags and Caddyfiles also take as 5m.
//	doc        What it does, for the OpenAPI document, the SDKs and --help.
//	initial    Its value in a new sandbox, if that is not zero.
//	range      The least and the greatest number, as in "1,64". With a third part, "off", 0 is allowed too.
//	unit       What the number counts, for messages and --help.
//	enum       The words that a string may be, in any letter case. Any other string is limited to 1 KiB.
//	countdown  The name of a stored time.Time, which is set to that many seconds from now, or cleared by 0.
//	flag       Its flag, if that is not its name with dashes and without _seconds.
//	caddyfile  "-" if rouse_app does not take it. Otherwise its option is its name without _seconds.
//	since      "1" if the first release has it. Any other setting is also a feature, which a host must have to be given it.
package setting

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

const maxText = 1 << 10

// Setting is the declaration of one setting.
type Setting struct {
	// Name is the setting's name in JSON, Flag its command-line flag, and Option its Caddyfile option, which is empty if a
	// Caddyfile cannot have the setting.
	Name, Flag, Option string
	Doc, Initial, Unit string
	// Kind is the kind of the setting's value, and IsTime means that the value is in seconds.
	Kind   reflect.Kind
	IsTime bool
	// IsFeature means that hosts of earlier releases may lack it.
	IsFeature bool
	// IsCountdown means that it is stored as the time at which it ends.
	IsCountdown bool
	// Words are the values that it may have, if it has an enum.
	Words []string

	field, stored string
	limits        []string
}

var declared sync.Map // the type of a change struct to its []Setting

// All returns the settings that a change struct declares, itself or in the structs that it embeds.
func All[Change any]() []Setting {
	change := reflect.TypeFor[Change]()
	if all, ok := declared.Load(change); ok {
		return all.([]Setting)
	}
	simple := []reflect.Kind{reflect.Bool, reflect.Int, reflect.Int64, reflect.Float64, reflect.String}
	var all []Setting
	for _, field := range reflect.VisibleFields(change) {
		if field.Type.Kind() != reflect.Pointer || !slices.Contains(simple, field.Type.Elem().Kind()) {
			continue
		}
		tag := field.Tag.Get
		list := func(key string) []string { return strings.FieldsFunc(tag(key), func(r rune) bool { return r == ',' }) }
		name := list("json")[0]
		short, isTime := strings.CutSuffix(name, "_seconds")
		all = append(all, Setting{
			Name: name, Flag: cmp.Or(tag("flag"), strings.ReplaceAll(short, "_", "-")), Option: strings.TrimPrefix(cmp.Or(tag("caddyfile"), short), "-"),
			Doc: tag("doc"), Initial: tag("initial"), Unit: tag("unit"), Kind: field.Type.Elem().Kind(), IsTime: isTime,
			IsFeature: tag("since") != "1", IsCountdown: tag("countdown") != "",
			field: field.Name, stored: cmp.Or(tag("countdown"), field.Name), Words: list("enum"), limits: list("range"),
		})
	}
	declared.Store(change, all)
	return all
}

// Bounds says in a sentence or two which numbers the setting takes and what its default is, if its tags give those.
func (s Setting) Bounds() (text string) {
	if len(s.limits) > 0 {
		text = fmt.Sprintf("From %s to %s.", s.limits[0], s.limits[1])
	}
	if s.Initial != "" || s.Kind == reflect.Bool {
		text += " Default: " + cmp.Or(s.Initial, "false") + "."
	}
	return strings.TrimSpace(text)
}

// given returns the setting's pointer field in change, which is a struct or a pointer to one.
func (s Setting) given(change any) reflect.Value {
	return reflect.Indirect(reflect.ValueOf(change)).FieldByName(s.field)
}

// Stored returns the setting's field in stored, which is a struct or a pointer to one.
func (s Setting) Stored(stored any) reflect.Value {
	return reflect.Indirect(reflect.ValueOf(stored)).FieldByName(s.stored)
}

// Give sets the setting in the struct that change points to. value must be of the setting's Kind, or any
// numeric type for a numeric setting.
func (s Setting) Give(change, value any) {
	field := s.given(change)
	field.Set(reflect.New(field.Type().Elem()))
	field.Elem().Set(reflect.ValueOf(value).Convert(field.Type().Elem()))
}

// Reset gives the setting its initial value in the struct that change points to.
func (s Setting) Reset(change any) {
	field := s.given(change)
	if field.Set(reflect.New(field.Type().Elem())); s.Initial != "" {
		if _, err := fmt.Sscan(s.Initial, field.Interface()); err != nil {
			panic("the initial value of " + s.Name + " is not of its type")
		}
	}
}

// Initial returns the change that gives every setting its initial value.
func Initial[Change any]() (change Change) {
	for _, s := range All[Change]() {
		s.Reset(&change)
	}
	return change
}

// Apply checks each setting that a change gives, and puts it in the struct that stored points to. An error starts with the setting's name.
func Apply[Change any](change Change, stored any, now time.Time) error {
	for _, s := range All[Change]() {
		value := s.given(change).Elem()
		if !value.IsValid() {
			continue
		}
		if len(s.Words) > 0 {
			word := strings.ToLower(strings.TrimSpace(value.String()))
			if last := len(s.Words) - 1; !slices.Contains(s.Words, word) {
				return fmt.Errorf("%s must be %s or %s, not %.40q", s.Name, strings.Join(s.Words[:last], ", "), s.Words[last], value.String())
			}
			value = reflect.ValueOf(word).Convert(value.Type())
		}
		if err := s.check(value); err != nil {
			return err
		}
		if s.IsCountdown {
			var ends time.Time
			if value.Int() != 0 {
				ends = now.Add(time.Duration(value.Int()) * time.Second).UTC()
			}
			value = reflect.ValueOf(ends)
		}
		s.Stored(stored).Set(value)
	}
	return nil
}

func (s Setting) check(value reflect.Value) error {
	if s.Kind == reflect.String && (value.Len() > maxText || strings.Contains(value.String(), "\x00")) {
		return fmt.Errorf("%s is limited to %d bytes, and cannot contain a NUL byte", s.Name, maxText)
	}
	if len(s.limits) == 0 {
		return nil
	}
	number, rule := value.Convert(reflect.TypeFor[float64]()).Float(), "between"
	least, _ := strconv.ParseFloat(s.limits[0], 64) // A limit that is no number refuses everything, which a test notices.
	greatest, _ := strconv.ParseFloat(s.limits[1], 64)
	canBeOff := len(s.limits) > 2
	if least <= number && number <= greatest || canBeOff && number == 0 {
		return nil
	} else if canBeOff {
		rule = "0, or between"
	}
	return fmt.Errorf("%s must be %s %s and %s, not %v", s.Name, rule, s.limits[0], strings.TrimSpace(s.limits[1]+" "+s.Unit), value)
}

// WithoutUnchanged returns a change without the settings that stored has already.
func WithoutUnchanged[Change any](change Change, stored any) Change {
	for _, s := range All[Change]() {
		if field := s.given(&change); !field.IsNil() && field.Elem().Equal(s.Stored(stored)) {
			field.SetZero()
		}
	}
	return change
}

// Features returns the names of the settings that are features, and for which inUse returns true.
func Features[Change any](inUse func(Setting) bool) (names []string) {
	for _, s := range All[Change]() {
		if s.IsFeature && inUse(s) {
			names = append(names, s.Name)
		}
	}
	return names
}

// IsGiven reports whether a change gives the setting.
func (s Setting) IsGiven(change any) bool { return !s.given(change).IsNil() }
