package scenario

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/mcpquake/mcpquake/internal/base/yamlfile"
)

// verbs is a set of the verbs that take a scenario.
type verbs uint

const (
	run verbs = 1 << iota
	audit
	contract
	gate
	compare
	overTime
	soak
	capacity
	initialize
	replay

	// loads are the verbs that send load, and so take a scenario file.
	loads    = run | audit | gate | soak | capacity
	connects = loads | contract | initialize | replay
	observes = run | audit | soak
	saves    = loads | contract | replay | compare | overTime
)

var verbsByName = map[string]verbs{
	"run": run, "audit": audit, "contract": contract, "gate": gate,
	"compare": compare, "trend": overTime, "soak": soak, "capacity": capacity, "init": initialize, "replay": replay,
	"loads": loads, "connects": connects, "observes": observes, "saves": saves,
}

// groups are the headings of the help, in order.
var groups = []struct{ name, heading string }{
	{"sides", "The two sides"},
	{"server", "The server"},
	{"gateway", "A gateway"},
	{"access", "Access"},
	{"calls", "What to call"},
	{"load", "Load"},
	{"faults", "Faults"},
	{"verdict", "Verdict"},
	{"monitoring", "Monitoring"},
	{"pool", "The pool"},
	{"output", "Output"},
}

// option is one row of the table of flags. The rows are the fields of document:
// a field's type reads the value, from a flag or a file, and a list is repeatable.
// Its tags say the rest:
//
//	yaml     the key, and the flag's name
//	flag     another name for the flag, or "-" if the key has none
//	value    what the help calls the value; a switch has none
//	verbs    who takes it: names from verbsByName, and -name for an exception
//	group    its heading in the help, from groups
//	default  the value when it is not given, as a user would write it
//	to       the field of Scenario that gets the value, such as Gate.Margin
//	secret   "true" if all of the value is secret; any other is searched for secrets
//	each     "true" if the flag goes to each of several upstreams
//	doc      the help, and the schema's description; a tag named after a verb replaces it there
type option struct {
	name, value string
	verbs       verbs
	field       yamlfile.Field
}

var options = sync.OnceValue(readOptions)

func readOptions() (all []option) {
	for _, field := range yamlfile.Fields(reflect.TypeFor[document]()) {
		o := option{name: cmp.Or(field.Tag.Get("flag"), field.Key), value: field.Tag.Get("value"), field: field}
		for name := range strings.FieldsSeq(field.Tag.Get("verbs")) {
			if except, ok := strings.CutPrefix(name, "-"); ok {
				o.verbs &^= verbsByName[except]
			} else {
				o.verbs |= verbsByName[name]
			}
		}
		all = append(all, o)
	}
	return all
}

// optionOf returns the row of a key.
func optionOf(key string) option {
	return options()[slices.IndexFunc(options(), func(o option) bool { return o.field.Key == key })]
}

func (o option) tag(name string) string { return o.field.Tag.Get(name) }

func (o option) zero() reflect.Value { return reflect.Zero(o.field.Type).FieldByName("Value") }

func (o option) repeatable() bool {
	t := o.zero().Type()
	return t.Kind() == reflect.Slice && t.Elem().Kind() != reflect.Uint8
}

// merges reports whether the flag adds to the file's list, name by name. Any other replaces it.
func (o option) merges() bool {
	t := o.zero().Type()
	return t == reflect.TypeFor[environment]() || t == reflect.TypeFor[headers]()
}

// describe is the row's help for a verb, or for the schema if there is none.
func (o option) describe(verb string) string {
	help := cmp.Or(o.tag(verb), o.tag("doc"))
	if usual := o.tag("default"); usual != "" {
		help += " (default " + usual + ")"
	}
	if verb != "" && o.repeatable() && o.value != "LIST" && !strings.Contains(help, "repeatable") {
		help += " (repeatable)"
	}
	return help
}

// settings gives each row that was left out its default, and hands on the values of those that say where to.
func (b *builder) settings() error {
	for _, o := range options() {
		row := b.document.key(o.field.Key)
		value := row.FieldByName("Value")
		if usual := o.tag("default"); usual != "" && !row.Interface().(given).Given() {
			if err := yamlfile.Text("the default of "+o.field.Key, usual).Decode(value.Addr().Interface()); err != nil {
				return err
			}
		}
		if o.tag("to") == "" {
			continue
		}
		into := reflect.ValueOf(&b.Scenario).Elem()
		for name := range strings.SplitSeq(o.tag("to"), ".") {
			into = into.FieldByName(name)
		}
		if !into.IsValid() {
			return fmt.Errorf("the row of %s names no field of Scenario", o.field.Key)
		}
		convert(into, value)
	}
	return nil
}

func convert(into, value reflect.Value) {
	if value.CanConvert(into.Type()) {
		into.Set(value.Convert(into.Type()))
		return
	}
	for _, item := range value.Seq2() {
		into.Set(reflect.Append(into, item.Convert(into.Type().Elem())))
	}
}
