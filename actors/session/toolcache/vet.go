package toolcache

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/internal/entity"
	"github.com/crewlatch/crewlatch/messages"
)

// Limits on what a source may put before a model.
const (
	maxDescriptionBytes = 1024
	maxSchemaBytes      = 8 << 10
	maxSchemaDepth      = 5
	maxPropertyName     = 64
	// maxDropsLogged is per fetch.
	maxDropsLogged = 20
)

// vet returns the specs that can be listed and routed, and logs the others. One bad spec makes some hosts refuse every tool.
func vet(specs []messages.ToolSpec, taken func(string) bool, log *slog.Logger) (good []messages.ToolSpec) {
	seen := map[string]bool{}
	for i, spec := range specs {
		var err error
		spec.Name = shortName(spec.Name)
		switch meta := spec.Metadata; {
		case spec.Name == "":
			err = errors.New("it has no name, or is malformed")
		case taken(spec.Name) || seen[spec.Name]:
			err = errors.New("another tool has its name")
		case !strings.HasPrefix(spec.Name, messages.GeneratedPrefix):
			err = errors.New("its name does not start with " + messages.GeneratedPrefix)
		case !plainName(spec.Name, "_-", messages.MaxGeneratedName):
			err = errors.New("its name must be letters, digits, _ or -")
		case strings.Trim(meta.Entity, ".") == "":
			err = errors.New("its metadata names no entity")
		case meta.Operation != messages.RetrieveSearch && (meta.Operation != messages.RetrieveFilter || meta.Field == nil || *meta.Field == ""):
			err = errors.New("its metadata names neither a search nor a filter with its field")
		default:
			spec.InputSchema, err = vetSchema(spec.InputSchema)
		}
		if err == nil {
			spec.Description = messages.Clip(spec.Description, maxDescriptionBytes)
			good, seen[spec.Name] = append(good, spec), true
		} else if i-len(good) < maxDropsLogged {
			log.Warn("a generated tool is dropped", "name", messages.Clip(spec.Name, 80), "position", i, "reason", err)
		}
	}
	return good
}

// shortName fits a name to what hosts take. It keeps the start and the end, which name the entity and the field, and adds a hash of the whole.
func shortName(name string) string {
	if len(name) <= messages.MaxGeneratedName || !plainName(name, "_-", len(name)) {
		return name
	}
	const endBytes, hashBytes = 14, 4
	sum := sha256.Sum256([]byte(name))
	end := fmt.Sprintf("-%s_%x", name[len(name)-endBytes:], sum[:hashBytes])
	return name[:messages.MaxGeneratedName-len(end)] + end
}

func plainName(name, punctuation string, most int) bool {
	return name != "" && len(name) <= most && !strings.ContainsFunc(name, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune(punctuation, r)
	})
}

// schema has the keywords of JSON Schema that hosts are particular about. One of the wrong shape, such as a list of types, fails to decode.
type schema struct {
	Type        string             `json:"type"`
	Description string             `json:"description"`
	Properties  map[string]*schema `json:"properties"`
	Required    []string           `json:"required"`
	Items       *schema            `json:"items"`
	Enum        []messages.RawJSON `json:"enum"`
	Ref         string             `json:"$ref"`
	OneOf       []*schema          `json:"oneOf"`
	AnyOf       []*schema          `json:"anyOf"`
	AllOf       []*schema          `json:"allOf"`
	Not         *schema            `json:"not"`
}

func vetSchema(raw messages.RawJSON) (messages.RawJSON, error) {
	var compact bytes.Buffer
	if entity.Absent(raw) || json.Compact(&compact, raw) == nil && compact.String() == "{}" {
		return messages.RawJSON(`{"type":"object","properties":{}}`), nil
	}
	var root schema
	switch err := json.Unmarshal(raw, &root); {
	case err != nil:
		return nil, fmt.Errorf("its schema is malformed: %w", err)
	case compact.Len() > maxSchemaBytes:
		return nil, fmt.Errorf("its schema is larger than %d bytes", maxSchemaBytes)
	case root.Type != "object" || root.OneOf != nil || root.AnyOf != nil || root.AllOf != nil || root.Not != nil || root.Enum != nil:
		return nil, errors.New("its schema is not that of a plain object")
	}
	return compact.Bytes(), root.check(0)
}

func (s *schema) check(depth int) error {
	if s == nil || depth > maxSchemaDepth || s.Ref != "" {
		return errors.New("its schema has a part that is missing, a reference or nested too deep")
	}
	parts := slices.Concat(s.OneOf, s.AnyOf, s.AllOf)
	if !slices.Contains([]string{"object", "array", "string", "integer", "number", "boolean", "null"}, cmp.Or(s.Type, "object")) {
		return fmt.Errorf("its schema has the type %q", messages.Clip(s.Type, 80))
	}
	if s.Type == "array" {
		parts = append(parts, s.Items)
	}
	for _, name := range s.Required {
		if s.Properties[name] == nil {
			return fmt.Errorf("its schema requires %q, which it does not describe", messages.Clip(name, 80))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		if !plainName(name, "_-.", maxPropertyName) {
			return fmt.Errorf("its schema has a property named %q", messages.Clip(name, 80))
		}
		parts = append(parts, s.Properties[name])
	}
	for _, part := range parts {
		if err := part.check(depth + 1); err != nil {
			return err
		}
	}
	return nil
}
