package hosts

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/crewlatch/crewlatch/messages"
)

const bom = "\ufeff"

// document is a JSON file, with comments and trailing commas, that is edited by
// splicing its text: every byte outside an edit stays as it was.
type document struct {
	hasBOM bool
	text   []byte
	root   hujson.Value
}

func parseDocument(data []byte) (*document, error) {
	d := &document{}
	data, d.hasBOM = bytes.CutPrefix(data, []byte(bom))
	if len(bytes.TrimSpace(data)) == 0 {
		data = []byte("{}\n")
	}
	if bytes.IndexByte(data, 0) >= 0 {
		return nil, errors.New("it is not UTF-8")
	}
	if err := d.setText(data); err != nil {
		return nil, err
	}
	if d.root.Value.Kind() != '{' {
		return nil, errors.New("it does not hold a JSON object")
	}
	return d, nil
}

func (d *document) setText(text []byte) (err error) {
	if d.root, err = hujson.Parse(text); err != nil {
		return errors.New(strings.TrimPrefix(err.Error(), "hujson: "))
	}
	d.text = text
	return nil
}

func (d *document) bytes() []byte {
	if d.hasBOM {
		return append([]byte(bom), d.text...)
	}
	return d.text
}

// child is a member of an object or an element of an array.
type child struct {
	name  string
	start int
	value *hujson.Value
}

func childrenOf(v *hujson.Value) (children []child) {
	if v == nil {
		return nil
	}
	switch container := v.Value.(type) {
	case *hujson.Object:
		for i := range container.Members {
			m := &container.Members[i]
			children = append(children, child{m.Name.Value.(hujson.Literal).String(), m.Name.StartOffset, &m.Value})
		}
	case *hujson.Array:
		for i := range container.Elements {
			children = append(children, child{start: container.Elements[i].StartOffset, value: &container.Elements[i]})
		}
	}
	return children
}

// find returns the value at a path of member names, or nil. Of two members with one name the last counts, as for the hosts.
func (d *document) find(path ...string) *hujson.Value {
	v := &d.root
	for _, name := range path {
		children := childrenOf(v)
		v = nil
		for _, c := range children {
			if c.name == name {
				v = c.value
			}
		}
	}
	return v
}

// decode reads a value into a T. What does not fit is left zero.
func decode[T any](v *hujson.Value) (value T) {
	if v != nil {
		standard := v.Clone()
		standard.Standardize()
		_ = json.Unmarshal(standard.Pack(), &value)
	}
	return value
}

// add appends value to the container at path, under name or, with no name, as
// an element. Containers that are missing are created.
func (d *document) add(path []string, name string, value any) error {
	container := d.find(path...)
	if container == nil {
		var wrapped any = []any{value}
		if name != "" {
			wrapped = map[string]any{name: value}
		}
		return d.add(path[:len(path)-1], path[len(path)-1], wrapped)
	}
	if kind := container.Value.Kind(); kind != '{' && name != "" || kind != '[' && name == "" {
		return fmt.Errorf("%q does not hold what the host expects there", strings.Join(path, "."))
	}
	children, closing := childrenOf(container), container.EndOffset-1
	at := len(bytes.TrimRight(d.text[:closing], " \t\r\n"))
	spansLines := bytes.ContainsRune(d.text[container.StartOffset:closing], '\n')
	entry := d.render(name, value, container, children, len(children) > 0 && !spansLines)
	if len(children) == 0 && !spansLines {
		entry += d.newline() + d.indentAt(container.StartOffset)
	}
	if len(children) == 0 {
		return d.setText(slices.Concat(d.text[:at], []byte(entry), d.text[at:]))
	}
	last := children[len(children)-1].value
	if d.commaAfter(last) >= 0 {
		return d.setText(slices.Concat(d.text[:at], []byte(entry+","), d.text[at:]))
	}
	// The comma goes before any comment on the last entry, and the new entry after it.
	return d.setText(slices.Concat(d.text[:last.EndOffset], []byte(","), d.text[last.EndOffset:at], []byte(entry), d.text[at:]))
}

// render writes an entry as its neighbours are written.
func (d *document) render(name string, value any, container *hujson.Value, siblings []child, inline bool) string {
	encoded, label := messages.MustJSON(value), ""
	if name != "" {
		label = string(messages.MustJSON(name)) + ": "
	}
	if inline {
		return label + string(encoded)
	}
	unit := "  "
	if top := childrenOf(&d.root); len(top) > 0 && d.indentAt(top[0].start) != "" {
		unit = d.indentAt(top[0].start)
	}
	indent := d.indentAt(container.StartOffset) + unit
	if len(siblings) > 0 {
		indent = d.indentAt(siblings[len(siblings)-1].start)
	}
	var indented bytes.Buffer
	_ = json.Indent(&indented, encoded, indent, unit) // It has just been encoded.
	return strings.ReplaceAll("\n"+indent+label+indented.String(), "\n", d.newline())
}

// remove takes the i-th child out of a container. It undoes add.
func (d *document) remove(container *hujson.Value, i int) error {
	children := childrenOf(container)
	from, to := len(bytes.TrimRight(d.text[:children[i].start], " \t\r\n")), children[i].value.EndOffset
	comma := d.commaAfter(children[i].value)
	if comma < 0 && i > 0 {
		comma = d.commaAfter(children[i-1].value)
	}
	text := slices.Clone(d.text)
	if comma >= to {
		text = slices.Delete(text, comma, comma+1)
	}
	rest := bytes.TrimLeft(text[to:], " \t\r")
	switch closing := container.EndOffset - 1; {
	case len(children) == 1 && comma < 0 && from == container.StartOffset+1 && len(bytes.TrimSpace(text[to:closing])) == 0:
		to = closing
	case rest[0] != '\n' && bytes.ContainsRune(text[from:children[i].start], '\n') && (rest[0] != '}' || i == 0 || bytes.Contains(text[children[i-1].value.EndOffset:from], []byte("//"))):
		from = children[i].start // What follows on this line must not end up in a comment on the line before.
	}
	text = slices.Delete(text, from, to)
	if comma >= 0 && comma < from {
		text = slices.Delete(text, comma, comma+1)
	}
	return d.setText(text)
}

// removeMember takes out the member at a path, if it is there.
func (d *document) removeMember(path ...string) error {
	parent, target := d.find(path[:len(path)-1]...), d.find(path...)
	if i := slices.IndexFunc(childrenOf(parent), func(c child) bool { return c.value == target }); i >= 0 {
		return d.remove(parent, i)
	}
	return nil
}

// commaAfter returns the offset of the comma that follows a value, or -1.
func (d *document) commaAfter(v *hujson.Value) int {
	if at := v.EndOffset + len(v.AfterExtra); d.text[at] == ',' {
		return at
	}
	return -1
}

func (d *document) indentAt(offset int) string {
	line := d.text[bytes.LastIndexByte(d.text[:offset], '\n')+1 : offset]
	return string(line[:len(line)-len(bytes.TrimLeft(line, " \t"))])
}

func (d *document) newline() string { return newlineOf(d.text) }

func newlineOf(text []byte) string {
	if bytes.Contains(text, []byte("\r\n")) {
		return "\r\n"
	}
	return "\n"
}
