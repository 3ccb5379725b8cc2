// Package settings reads the contents of crewlatch's TOML files, strictly.
package settings

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/crewlatch/crewlatch/internal/textfile"

	"github.com/crewlatch/crewlatch/internal/nearest"
)

// MaxBytes bounds a settings file.
const MaxBytes = 1 << 20

// Decode reads data, the contents of the file at path, into a T. A BOM and
// UTF-16 are fine. An error names the file and line, and for an unknown key
// the nearest known one.
func Decode[T any](path string, data []byte) (T, error) {
	var value T
	if len(data) > MaxBytes {
		return value, fmt.Errorf("%s is larger than %d bytes", path, MaxBytes)
	}
	data = asUTF8(data)
	if bytes.IndexByte(data, 0) >= 0 {
		return value, fmt.Errorf("%s holds NUL bytes, as UTF-16 without a byte order mark does; save it as UTF-8", path)
	}
	err := toml.NewDecoder(bytes.NewReader(data)).DisallowUnknownFields().Decode(&value)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		first := &unknown.Errors[0]
		line, _ := first.Position()
		return value, fmt.Errorf("%s:%d: %s", path, line, describeUnknown(reflect.TypeFor[T](), first.Key()))
	}
	if malformed, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := malformed.Position()
		return value, fmt.Errorf("%s:%d: %s", path, line, strings.TrimPrefix(malformed.Error(), "toml: "))
	}
	if err != nil {
		return value, fmt.Errorf("%s: %w", path, err)
	}
	return value, nil
}

func asUTF8(data []byte) []byte {
	if decoded, err := io.ReadAll(textfile.Marked(bytes.NewReader(data))); err == nil {
		return decoded
	}
	return data
}

// describeUnknown follows key through t to the first part that t does not have.
func describeUnknown(t reflect.Type, key []string) string {
	for _, part := range key {
		for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
			t = t.Elem()
		}
		if t.Kind() == reflect.Map {
			t = t.Elem()
			continue
		}
		if t.Kind() != reflect.Struct {
			break
		}
		var known []string
		var next reflect.Type
		for _, field := range reflect.VisibleFields(t) {
			if name, _, _ := strings.Cut(field.Tag.Get("toml"), ","); name != "" && name != "-" {
				known = append(known, name)
				if name == part {
					next = field.Type
				}
			}
		}
		if near := nearest.Names(part, known, 1); next == nil && len(near) > 0 {
			return fmt.Sprintf("unknown key %q; the nearest known key is %q", part, near[0])
		}
		if t = next; t == nil {
			break
		}
	}
	return fmt.Sprintf("unknown key %q", strings.Join(key, "."))
}
