package tools

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"sync"

	"github.com/crewlatch/crewlatch/messages"
)

// field is one argument. A struct field declares it with these tags:
//
//	json:"name"      its name
//	required:"true"  it must be present and not null
//	enum:"a,b"       the values that it may have
//	default:"10"     the default, as JSON; shown in the schema and applied by the tool
//	desc:"…"         a few words for the model
//	type:"string"    the type to show for a field that decodes itself
type field struct {
	name  string
	index []int
	typ   reflect.Type
	tag   reflect.StructTag
}

func (f field) required() bool { return f.tag.Get("required") == "true" }

func (f field) enum() []string {
	if list := f.tag.Get("enum"); list != "" {
		return strings.Split(list, ",")
	}
	return nil
}

var fieldCache sync.Map // reflect.Type to []field

func fieldsOf(t reflect.Type) []field {
	if cached, ok := fieldCache.Load(t); ok {
		return cached.([]field)
	}
	var fields []field
	for _, f := range reflect.VisibleFields(t) {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if f.Anonymous || !f.IsExported() || name == "-" {
			continue
		}
		if name == "" {
			name = f.Name
		}
		fields = append(fields, field{name, f.Index, f.Type, f.Tag})
	}
	fieldCache.Store(t, fields)
	return fields
}

// schema is the part of JSON Schema that every host accepts: no type arrays and no combinators.
type schema struct {
	Type        string           `json:"type,omitempty"`
	Description string           `json:"description,omitempty"`
	Enum        []string         `json:"enum,omitempty"`
	Default     messages.RawJSON `json:"default,omitempty"`
	Items       *schema          `json:"items,omitempty"`
	Properties  messages.RawJSON `json:"properties,omitempty"`
	Required    []string         `json:"required,omitempty"`
}

// maxSchemaDepth stops at a type that contains itself.
const maxSchemaDepth = 8

func decodesItself(t reflect.Type) bool {
	return t.Kind() == reflect.Interface || reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]())
}

func schemaOf(t reflect.Type, depth int) *schema {
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		return schemaOf(t.Elem(), depth)
	case decodesItself(t) || kind == reflect.String:
		return &schema{Type: "string"}
	case kind == reflect.Bool:
		return &schema{Type: "boolean"}
	case kind >= reflect.Int && kind <= reflect.Uint64:
		return &schema{Type: "integer"}
	case kind == reflect.Float32 || kind == reflect.Float64:
		return &schema{Type: "number"}
	case kind == reflect.Slice && depth < maxSchemaDepth:
		return &schema{Type: "array", Items: schemaOf(t.Elem(), depth+1)}
	case kind == reflect.Struct && depth < maxSchemaDepth:
		return objectSchema(fieldsOf(t), depth)
	default:
		return &schema{Type: "object"}
	}
}

// objectSchema keeps the properties in the order of the fields, which is the order that a model reads them in.
func objectSchema(fields []field, depth int) *schema {
	object := &schema{Type: "object"}
	var properties []string
	for _, f := range fields {
		property := schemaOf(f.typ, depth+1)
		property.Description, property.Enum, property.Default = f.tag.Get("desc"), f.enum(), messages.RawJSON(f.tag.Get("default"))
		if shown := f.tag.Get("type"); shown != "" {
			property.Type = shown
		}
		properties = append(properties, fmt.Sprintf("%s:%s", messages.MustJSON(f.name), messages.MustJSON(property)))
		if f.required() {
			object.Required = append(object.Required, f.name)
		}
	}
	object.Properties = messages.RawJSON("{" + strings.Join(properties, ",") + "}")
	return object
}
