package settings

import (
	"encoding"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/crewlatch/crewlatch/internal/nearest"
)

// Fields returns the fields of a table's struct that are keys, each under the name of its key.
func Fields(table reflect.Type) (keys []string, fields []reflect.StructField) {
	for _, field := range reflect.VisibleFields(table) {
		if key := field.Tag.Get("toml"); key != "" {
			keys, fields = append(keys, key), append(fields, field)
		}
	}
	return keys, fields
}

// kindOf returns how a value of type t is written.
func kindOf(t reflect.Type) unstable.Kind {
	switch {
	case t.Kind() == reflect.Pointer:
		return kindOf(t.Elem())
	case t.Kind() == reflect.Slice:
		return unstable.Array
	case t.Kind() == reflect.String || reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		return unstable.String
	case t.Kind() == reflect.Bool:
		return unstable.Bool
	case t.Kind() == reflect.Int:
		return unstable.Integer
	default:
		return unstable.Table
	}
}

var kindNames = map[unstable.Kind]string{
	unstable.String: "a string", unstable.Bool: "true or false", unstable.Integer: "a whole number", unstable.Float: "a decimal number",
	unstable.Array: "a list", unstable.Table: "a table", unstable.ArrayTable: "a list of tables in [[double brackets]]",
	unstable.LocalDate: "a date", unstable.LocalTime: "a time", unstable.LocalDateTime: "a date", unstable.DateTime: "a date",
}

// Expected says in a user's words what a key of type t takes.
func Expected(t reflect.Type) string {
	switch {
	case t == reflect.TypeFor[Names]():
		return "a string or a list of strings"
	case kindOf(t) == unstable.Array:
		return "a list of strings"
	default:
		return kindNames[kindOf(t)]
	}
}

// typeAt follows key through root. It fails at the first part that is not there. As in the decoder, case does not count.
func typeAt(root reflect.Type, key []string) (reflect.Type, error) {
	t := root
	for i, part := range key {
		if t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
		if kindOf(t) != unstable.Table {
			return nil, mismatch(key[:i], t, kindNames[unstable.Table])
		}
		if t.Kind() == reflect.Map {
			t = t.Elem()
			continue
		}
		known, fields := Fields(t)
		found := slices.IndexFunc(known, func(name string) bool { return name == strings.ToLower(part) })
		if found < 0 {
			advice := ""
			if table := tableWith(root, part, nil); table != nil {
				advice = fmt.Sprintf(", or it belongs under [%s]", spell(table))
			}
			near := append(nearest.Names(part, known, 1), known[0])[0]
			return nil, fmt.Errorf("unknown key %q; the nearest known key is %q%s", part, near, advice)
		}
		t = fields[found].Type
	}
	return t, nil
}

// tableWith returns the first table below t that has the key, or nil. at is where t is.
func tableWith(t reflect.Type, key string, at []string) []string {
	switch {
	case kindOf(t) != unstable.Table:
		return nil
	case t.Kind() == reflect.Pointer:
		return tableWith(t.Elem(), key, at)
	case t.Kind() == reflect.Map:
		return tableWith(t.Elem(), key, append(at, "NAME"))
	}
	known, fields := Fields(t)
	if slices.Contains(known, key) {
		return at
	}
	for i, field := range fields {
		if table := tableWith(field.Type, key, append(at, known[i])); table != nil {
			return table
		}
	}
	return nil
}

func mismatch(key []string, t reflect.Type, got string) error {
	return fmt.Errorf("%s must be %s, not %s", spell(key), Expected(t), got)
}

var bareKey = regexp.MustCompile(`^[\w-]+$`)

// spell writes a key as TOML does.
func spell(key []string) string {
	parts := slices.Clone(key)
	for i, part := range parts {
		if !bareKey.MatchString(part) {
			parts[i] = fmt.Sprintf("%q", part)
		}
	}
	return strings.Join(parts, ".")
}

// keyChecker holds a file's keys and the kinds of their values to a type, since the decoder's own errors speak of Go's types.
type keyChecker struct {
	root   reflect.Type
	parser unstable.Parser
	// table is the last header, and offset where the last key begins.
	table  []string
	offset int
	// offsets has where each key first stands, by its spelling.
	offsets map[string]int
}

// check stops without an error at the first line that is not TOML.
func (c *keyChecker) check(data []byte) (err error) {
	c.offsets = map[string]int{}
	for c.parser.Reset(data); err == nil && c.parser.NextExpression(); {
		if line := c.parser.Expression(); line.Kind == unstable.KeyValue {
			err = c.keyValue(c.table, line)
		} else {
			c.table = c.key(nil, line)
			err = c.value(c.table, line)
		}
	}
	return err
}

func (c *keyChecker) key(table []string, node *unstable.Node) []string {
	key := slices.Clone(table)
	for parts := node.Key(); parts.Next(); {
		key, c.offset = append(key, string(parts.Node().Data)), int(parts.Node().Raw.Offset)
		if len(key) > maxDepth {
			break
		}
		if _, seen := c.offsets[spell(key)]; !seen {
			c.offsets[spell(key)] = c.offset
		}
	}
	return key
}

// maxDepth is more parts than any key has.
const maxDepth = 8

func (c *keyChecker) keyValue(table []string, pair *unstable.Node) error {
	return c.value(c.key(table, pair), pair.Value())
}

func (c *keyChecker) value(key []string, node *unstable.Node) error {
	t, err := typeAt(c.root, key)
	if err != nil {
		return err
	}
	kind := node.Kind
	if kind == unstable.InlineTable {
		kind = unstable.Table
	}
	if kind != kindOf(t) && (kind != unstable.String || t != reflect.TypeFor[Names]()) {
		return mismatch(key, t, kindNames[kind])
	}
	for inner := node.Children(); err == nil && inner.Next(); {
		if node.Kind == unstable.InlineTable {
			err = c.keyValue(key, inner.Node())
		} else if node.Kind == unstable.Array && inner.Node().Kind != unstable.String {
			err = mismatch(key, t, "a list with anything else")
		}
	}
	return err
}

var assignment = regexp.MustCompile(`^\s*([\w.-]+)\s*=`)

// advice says how to write the value of a line that is not TOML, if it has a known key.
func (c *keyChecker) advice(line []byte) string {
	match := assignment.FindSubmatch(line)
	if match == nil || c.parser.Error() == nil {
		return ""
	}
	key := slices.Concat(c.table, strings.Split(string(match[1]), "."))
	t, err := typeAt(c.root, key)
	if err != nil {
		return ""
	}
	advice := fmt.Sprintf("; %s must be %s", spell(key), Expected(t))
	if kind := kindOf(t); kind == unstable.String || kind == unstable.Array {
		advice += `, and a string stands in "quotes", or in 'single quotes' if it has a \`
	}
	return advice
}
