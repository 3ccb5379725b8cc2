// Package settings reads the contents of crewlatch's TOML files, strictly.
//
// The comment on a field that is a key is also its entry in docs/settings.md, so it is written for users.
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
)

// MaxBytes bounds a settings file.
const MaxBytes = 1 << 20

// Decode reads data, the contents of the file at path, into a T. A BOM and UTF-16 are fine.
// An error names the file, the line and the key, and says what was expected.
func Decode[T any](path string, data []byte) (T, error) {
	var value T
	if len(data) > MaxBytes {
		return value, fmt.Errorf("%s is larger than %d bytes", path, MaxBytes)
	}
	data = asUTF8(data)
	if bytes.IndexByte(data, 0) >= 0 {
		return value, fmt.Errorf("%s holds NUL bytes, as UTF-16 without a byte order mark does; save it as UTF-8", path)
	}
	keys := keyChecker{root: reflect.TypeFor[T]()}
	wrongKey := keys.check(data)
	err := toml.Unmarshal(data, &value) // Also after a wrong key, so that the other keys are known.
	if wrongKey != nil {
		return value, fmt.Errorf("%s:%d: %w", path, lineAt(data, keys.offset), wrongKey)
	}
	if malformed, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := malformed.Position()
		advice := keys.advice(bytes.Split(data, []byte("\n"))[line-1])
		return value, fmt.Errorf("%s:%d: %s%s", path, line, strings.TrimPrefix(malformed.Error(), "toml: "), advice)
	}
	if err != nil {
		return value, fmt.Errorf("%s: %w", path, err)
	}
	if project, ok := any(&value).(*Project); ok {
		project.text, project.offsets = data, keys.offsets
	}
	return value, nil
}

func lineAt(data []byte, offset int) int { return 1 + bytes.Count(data[:offset], []byte("\n")) }

func asUTF8(data []byte) []byte {
	if decoded, err := io.ReadAll(textfile.Marked(bytes.NewReader(data))); err == nil {
		return decoded
	}
	return data
}
