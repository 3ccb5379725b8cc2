// Package entity holds the rules of declarations and values that the hub, the generated tools and the importer share.
package entity

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/crewlatch/crewlatch/messages"
)

// ID is the field that every record has. Declaring it lets it be filtered, or be an integer.
const ID = "id"

var namePattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[a-z_][a-z0-9_]*$`) })

// schemaTypes has the JSON Schema type of each type of field.
var schemaTypes = map[messages.FieldType]string{
	messages.FieldString: "string", messages.FieldInteger: "integer", messages.FieldFloat: "number",
	messages.FieldBoolean: "boolean", messages.FieldDatetime: "string",
}

func invalid(format string, args ...any) error {
	return messages.Errorf(messages.InvalidInput, format, args...)
}

// CheckName checks the name of an entity or a field, as what says.
func CheckName(what, name string) error {
	if !namePattern().MatchString(name) {
		return invalid("the %s name %q must be lower-case letters, digits and _, and not start with a digit", what, messages.Clip(name, 80))
	}
	if len(name) > messages.MaxFieldName {
		return invalid("the %s name %q has %d characters; the limit is %d", what, messages.Clip(name, 80), len(name), messages.MaxFieldName)
	}
	return nil
}

// Check checks a declaration by itself.
func Check(name string, fields []messages.EntityField) error {
	if err := CheckName("entity", name); err != nil {
		return err
	}
	if len(fields) == 0 || len(fields) > messages.MaxEntityFields {
		return invalid("an entity has 1 to %d fields, not %d", messages.MaxEntityFields, len(fields))
	}
	for i, f := range fields {
		if err := CheckField(name, f); err != nil {
			return err
		}
		if _, twice := Field(fields[:i], f.Name); twice {
			return invalid("the field %s is declared twice", f.Name)
		}
	}
	return nil
}

// CheckField checks one field of the named entity.
func CheckField(entity string, f messages.EntityField) error {
	if err := CheckName("field", f.Name); err != nil {
		return err
	}
	switch {
	case schemaTypes[f.Type] == "":
		return invalid("the type of %s must be string, integer, float, boolean or datetime, not %q", f.Name, messages.Clip(string(f.Type), 80))
	case f.Name == ID && f.Type != messages.FieldString && f.Type != messages.FieldInteger:
		return invalid("id must be a string or an integer, not a %s", f.Type)
	case f.Searchable && f.Type != messages.FieldString:
		return invalid("%s has the type %s, and only a string can be searchable; make it filterable", f.Name, f.Type)
	case f.Filterable && (f.Name == "limit" || f.Name == "offset"):
		return invalid("%s cannot be filterable: every filter tool has an argument of that name for paging", f.Name)
	}
	for _, tool := range ToolNames(entity, []messages.EntityField{f}) {
		if len(tool) > messages.MaxGeneratedName {
			return invalid("the tool name %s would have %d characters, and hosts leave room for %d; shorten the name of the entity or the field",
				tool, len(tool), messages.MaxGeneratedName)
		}
	}
	return nil
}

// Field finds a field by name.
func Field(fields []messages.EntityField, name string) (messages.EntityField, bool) {
	if i := slices.IndexFunc(fields, func(f messages.EntityField) bool { return f.Name == name }); i >= 0 {
		return fields[i], true
	}
	return messages.EntityField{}, false
}

// Filterable returns the names of the fields that can be filtered.
func Filterable(fields []messages.EntityField) []string {
	return names(fields, func(f messages.EntityField) bool { return f.Filterable })
}

// Searchable returns the names of the fields that are searched.
func Searchable(fields []messages.EntityField) []string {
	return names(fields, func(f messages.EntityField) bool { return f.Searchable })
}

// Columns returns the keys of a result: id, and then the other declared fields.
func Columns(fields []messages.EntityField) []string {
	return append([]string{ID}, names(fields, func(f messages.EntityField) bool { return f.Name != ID })...)
}

func names(fields []messages.EntityField, keep func(messages.EntityField) bool) (kept []string) {
	for _, f := range fields {
		if keep(f) {
			kept = append(kept, f.Name)
		}
	}
	return kept
}

func filterTool(entity, field string) string {
	return messages.GeneratedPrefix + "filter_" + entity + "_by_" + field
}

func searchTool(entity string) string { return messages.GeneratedPrefix + "search_" + entity }

// ToolNames returns the names of a declaration's tools, in the order of Specs.
func ToolNames(entity string, fields []messages.EntityField) (tools []string) {
	for _, field := range Filterable(fields) {
		tools = append(tools, filterTool(entity, field))
	}
	if Searchable(fields) != nil {
		tools = append(tools, searchTool(entity))
	}
	return tools
}

// Specs returns a declaration's tools: the filters in the order of their fields, and then the search.
func Specs(entity string, fields []messages.EntityField) (specs []messages.ToolSpec) {
	for _, f := range fields {
		if !f.Filterable {
			continue
		}
		description := fmt.Sprintf("List the %s records whose %s equals a value.", entity, f.Name)
		if f.Type == messages.FieldDatetime {
			description += " Give it as RFC 3339."
		}
		specs = append(specs, messages.ToolSpec{
			Name: filterTool(entity, f.Name), Description: description, InputSchema: inputSchema(f.Name, f.Type),
			Metadata: messages.ToolMetadata{Entity: entity, Field: &f.Name, Operation: messages.RetrieveFilter, FieldType: f.Type},
		})
	}
	if searched := Searchable(fields); searched != nil {
		specs = append(specs, messages.ToolSpec{
			Name:        searchTool(entity),
			Description: fmt.Sprintf("Search %s records by the words in %s, best first.", entity, strings.Join(searched, ", ")),
			InputSchema: inputSchema("query", messages.FieldString),
			Metadata:    messages.ToolMetadata{Entity: entity, Operation: messages.RetrieveSearch, SearchableFields: searched},
		})
	}
	return specs
}

func inputSchema(argument string, t messages.FieldType) messages.RawJSON {
	return fmt.Appendf(nil, `{"type":"object","properties":{%[1]q:{"type":%q},"limit":{"type":"integer","default":%d},"offset":{"type":"integer"}},"required":[%[1]q]}`,
		argument, schemaTypes[t], messages.DefaultRetrieveLimit)
}
