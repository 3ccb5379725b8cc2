package hosts

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// In a TOML file or a script, what set-up adds stands between these lines.
const (
	blockStart = "# crewlatch: added by `crewlatch init`"
	blockEnd   = "# crewlatch: end"
)

func block(body, newline string) []byte {
	return []byte(strings.ReplaceAll(blockStart+"\n"+body+blockEnd+"\n", "\n", newline))
}

// cutBlock returns the text before, of and after the block. Without one, all is before.
func cutBlock(data []byte) (before, found, after []byte) {
	start := bytes.Index(data, []byte(blockStart))
	if start < 0 {
		return data, nil, nil
	}
	length := bytes.Index(data[start:], []byte(blockEnd))
	if length < 0 {
		return data, nil, nil
	}
	end := start + length + len(blockEnd)
	if bytes.HasPrefix(data[end:], []byte(newlineOf(data))) {
		end += len(newlineOf(data))
	}
	return data[:start], data[start:end], data[end:]
}

// codexServers reads the servers of Codex's config.toml.
func codexServers(data []byte) (map[string]Server, error) {
	var config struct {
		Servers map[string]Server `toml:"mcp_servers"`
	}
	err := toml.Unmarshal(bytes.TrimPrefix(data, []byte(bom)), &config)
	if malformed, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := malformed.Position()
		return nil, fmt.Errorf("line %d: %w", line, err)
	}
	return config.Servers, err
}

// cutCodexBlock is cutBlock with others' tables moved out of the block: Codex puts new ones before a closing comment.
func cutCodexBlock(data []byte) (before, found, after []byte) {
	before, found, after = cutBlock(data)
	if at := regexp.MustCompile(`(?m)^\[`).FindAllIndex(found, 2); len(at) == 2 && !bytes.HasPrefix(found[at[1][0]:], []byte("[mcp_servers."+serverName+".")) {
		return before, found[:at[1][0]], slices.Concat(found[at[1][0]:bytes.LastIndex(found, []byte(blockEnd))], after)
	}
	return before, found, after
}

// onlyOurTable reports whether a block holds no more than set-up wrote.
func onlyOurTable(found []byte) bool {
	var content struct {
		Servers struct {
			Entry Server `toml:"crewlatch"`
		} `toml:"mcp_servers"`
	}
	return toml.NewDecoder(bytes.NewReader(found)).DisallowUnknownFields().Decode(&content) == nil && content.Servers.Entry.plain()
}

func addCodexServer(h Host, launch Launch) edit {
	return func(data []byte, t *trace) ([]byte, error) {
		servers, err := codexServers(data)
		if err != nil {
			return nil, err
		}
		before, found, after := cutCodexBlock(data)
		old, there := servers[serverName]
		want := launch.server(h, old)
		if reflect.DeepEqual(old, want) {
			return data, nil
		}
		if there && !onlyOurTable(found) {
			t.remark = keptOwnEntry
			return data, nil
		}
		body, err := toml.Marshal(want)
		if err != nil {
			return nil, err
		}
		newline := newlineOf(data)
		if found == nil && len(before) > 0 {
			before = append(slices.Clip(before), newline...)
		}
		data = slices.Concat(before, block("[mcp_servers."+serverName+"]\n"+string(body), newline), after)
		if _, err := codexServers(data); err != nil {
			return nil, fmt.Errorf("its mcp_servers cannot take another table: %w", err)
		}
		return data, nil
	}
}

func removeCodexServer(data []byte, t *trace) ([]byte, error) {
	if _, err := codexServers(data); err != nil {
		return nil, err
	}
	before, found, after := cutCodexBlock(data)
	// Keys right after the block would be left in the table above it.
	untilNextTable, _, _ := bytes.Cut(after, []byte("["))
	loose := toml.NewDecoder(bytes.NewReader(untilNextTable)).DisallowUnknownFields().Decode(&struct{}{}) != nil
	switch {
	case found == nil:
		return data, nil
	case !onlyOurTable(found) || loose:
		t.remark = keptOwnEntry
		return data, nil //nolint:nilerr // loose keys are no failure
	case len(after) == 0:
		return bytes.TrimSuffix(before, []byte(newlineOf(data))), nil
	default:
		return slices.Concat(before, after), nil
	}
}
