package scenario

import (
	"fmt"
	"path/filepath"
	"reflect"
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/base/yamlfile"
)

func (b *builder) readFile(name string) error {
	data, err := yamlfile.ReadText(name)
	if err != nil && !IsFileName(name) && !strings.HasSuffix(name, ".json") {
		return fmt.Errorf("%w; if that is a server's command, put -- before it", err)
	}
	if err != nil {
		return err
	}
	if err := yamlfile.Decode(name, data, b.document); err != nil {
		return err
	}
	b.fromFile, b.toolInFile = true, b.document.Tool.Value
	if err := b.liftOnlyUpstream(); err != nil {
		return err
	}
	b.dropUnused()
	return nil
}

// IsFileName tells the name of a scenario file from a command that lacks its --.
func IsFileName(name string) bool {
	extension := strings.ToLower(filepath.Ext(name))
	return extension == ".yaml" || extension == ".yml"
}

// liftOnlyUpstream makes a list of one server the same as its keys at the top.
func (b *builder) liftOnlyUpstream() error {
	d := b.document
	list := d.Upstreams.Value
	if len(list) > 0 {
		top := reflect.ValueOf(d.server)
		for _, field := range yamlfile.Fields(top.Type()) {
			value := top.FieldByIndex(field.Index).Interface().(given)
			if err := refuse("upstreams already lists the servers; move this into an entry there", value); err != nil {
				return err
			}
		}
	}
	switch {
	case len(list) > maxUpstreams:
		return d.Upstreams.Errorf("over the limit of %s; use fewer", text.Count(maxUpstreams, "server"))
	case len(list) > 1 && b.verb&optionOf("upstreams").verbs == 0:
		return d.Upstreams.Errorf("%s takes one server; keep one, or use run", b.Verb)
	case len(list) == 1:
		d.server, b.name = list[0].Value.server, string(list[0].Value.Name.Value)
		drop(&d.Upstreams)
	}
	return nil
}

// dropUnused lets one file serve several verbs: each leaves out the keys that
// are for the others, and says so.
func (b *builder) dropUnused() {
	for _, o := range options() {
		value := b.document.key(o.field.Key)
		// Capacity has one fault of its own, which only the flag turns off.
		unused := o.verbs&b.verb == 0 || b.verb == capacity && o.name == "fault"
		if key := value.Interface().(given); key.Given() && unused {
			b.note(key, "not used by "+b.Verb)
			value.SetZero()
		}
	}
}
