package scenario

import (
	"fmt"
	"reflect"

	"github.com/spf13/pflag"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/base/yamlfile"
)

// The annotations that Bind puts on a flag: its heading in the help, and the
// words that its value can be.
const (
	GroupAnnotation   = "mcpquake/group"
	ChoicesAnnotation = "mcpquake/choices"
)

// Flags collects one verb's flags, and then builds its Scenario.
type Flags struct {
	// Remote says that the run happens on other machines, so the token's
	// variable, the certificate and the driver are not looked for on this one.
	Remote bool

	name     string
	verb     verbs
	settings []setting
}

// setting is one flag as it was typed.
type setting struct {
	option option
	value  string
}

// Bind adds to set the flags that apply to the verb.
func Bind(set *pflag.FlagSet, verb string) *Flags {
	f := &Flags{name: verb, verb: verbsByName[verb]}
	for _, group := range groups {
		for _, o := range options() {
			if o.tag("group") == group.name && o.verbs&f.verb != 0 {
				f.bind(set, o, group.heading)
			}
		}
	}
	return f
}

func (f *Flags) bind(set *pflag.FlagSet, o option, heading string) {
	flag := set.VarPF(&flagValue{flags: f, option: o}, o.name, "", o.describe(f.name))
	flag.Annotations = map[string][]string{GroupAnnotation: {heading}}
	if o.value == "" {
		flag.NoOptDefVal = "true"
	}
	if o.name == "fault" {
		flag.Annotations[ChoicesAnnotation] = faultKind("").choices()
	} else if k, ok := o.zero().Interface().(keyword); ok {
		flag.Annotations[ChoicesAnnotation] = k.choices()
	}
}

// flagValue only records. Values are read once the file has been, so that they win.
type flagValue struct {
	flags  *Flags
	option option
}

func (v *flagValue) String() string { return "" }

func (v *flagValue) Type() string {
	if v.option.value == "" {
		return "bool"
	}
	return v.option.value
}

func (v *flagValue) Set(value string) error {
	v.flags.settings = append(v.flags.settings, setting{v.option, value})
	return nil
}

// Line is the part of a command line that is not the verb's scenario flags.
type Line struct {
	// Program is the name of the binary.
	Program string
	// Operands are the words before --. The first is the scenario file, for a
	// verb that takes one.
	Operands []string
	// Extra holds flags of the caller's own that Repeat should keep.
	Extra []string
	// Command is what follows --, and nil if there is no --.
	Command []string
}

// Scenario reads the scenario file, if there is one, writes the flags over it,
// and checks the whole. Any error is the user's, and says what to change.
func (f *Flags) Scenario(line Line) (*Scenario, error) {
	b := &builder{Scenario: Scenario{Verb: f.name}, verb: f.verb, document: new(document), remote: f.Remote}
	if f.verb&loads != 0 && len(line.Operands) > 0 {
		if len(line.Operands) > 1 {
			return nil, fmt.Errorf("%s is one word too many: %s takes one scenario file; put -- before a server's command",
				yamlfile.Quote(line.Operands[1]), f.name)
		}
		if err := b.readFile(line.Operands[0]); err != nil {
			return nil, err
		}
	}
	if err := f.apply(b.document, line.Command); err != nil {
		return nil, err
	}
	if err := b.build(); err != nil {
		return nil, err
	}
	f.repeat(line, &b.Scenario)
	return &b.Scenario, nil
}

// key returns the field of the document that has that key.
func (d *document) key(name string) reflect.Value { return fieldOf(reflect.ValueOf(d).Elem(), name) }

func fieldOf(v reflect.Value, name string) reflect.Value {
	for _, field := range yamlfile.Fields(v.Type()) {
		if field.Key == name {
			return v.FieldByIndex(field.Index)
		}
	}
	return reflect.Value{}
}

func (f *Flags) apply(d *document, commandWords []string) error {
	seen := map[string]bool{}
	for _, s := range f.settings {
		name := s.option.name
		node := yamlfile.Text("--"+name, s.value)
		fields, err := d.fieldsFor(s.option, node)
		if err != nil {
			return err
		}
		for _, field := range fields {
			if !s.option.merges() && (!seen[name] || !s.option.repeatable()) {
				field.SetZero()
			}
			if err := node.Decode(field.Addr().Interface()); err != nil {
				return err
			}
		}
		if seen[name] && name == "tool" {
			return node.Errorf("given twice; to call several tools, list them under mix in a scenario file")
		}
		seen[name] = true
	}
	if commandWords != nil {
		node := yamlfile.Text("the command after --", "")
		if _, err := d.fieldsFor(optionOf("command"), node); err != nil {
			return err
		}
		if f.verb&connects == 0 {
			return node.Errorf("%s runs no command; remove it", f.name)
		}
		// An unset shell variable leaves this, and must not turn into a pass of the built-in server.
		if len(commandWords) == 0 || commandWords[0] == "" {
			return node.Errorf("it is empty; give the server's command, or remove the --")
		}
		d.Command = at[command]{Value: command{words: commandWords, written: shellLine(commandWords)}, Node: node}
	}
	switch {
	case f.verb&(audit|replay) == 0:
		d.preferFlags(f.verb)
	case d.auditsServer():
		d.preferFlags(run)
	default:
		d.preferFlags(audit)
	}
	return nil
}

// fieldsFor returns the fields that a flag sets: one, or one for each of several upstreams.
func (d *document) fieldsFor(o option, node yamlfile.Node) ([]reflect.Value, error) {
	name, several := o.field.Key, d.Upstreams.Value
	if len(several) == 0 || !fieldOf(reflect.ValueOf(server{}), name).IsValid() {
		return []reflect.Value{d.key(name)}, nil
	}
	// A credential, above all, must not reach servers that it is not meant for.
	if o.tag("each") == "" {
		return nil, node.Errorf("the scenario has %s, and this fits only one; set it there, under upstreams", text.Count(len(several), "server"))
	}
	var fields []reflect.Value
	for i := range several {
		fields = append(fields, fieldOf(reflect.ValueOf(&several[i].Value).Elem(), name))
	}
	return fields, nil
}
