package testrunner

import (
	"bytes"
	"encoding/json"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/pelletier/go-toml/v2"
)

// restorer is described at Suite.Restore. One that cannot read a file returns it as it was.
type restorer func(command string, was, now []byte) []byte

// document is a JSON or TOML file of any shape.
type document = map[string]any

func withoutBOM(data []byte) []byte { return bytes.TrimPrefix(data, []byte("\uFEFF")) }

// restoreAt gives now the value that was has at a path, and reports whether that changed it. A star stands for each key.
func restoreAt(was, now document, path ...string) (changed bool) {
	key := path[0]
	if key == "*" {
		for _, key := range slices.AppendSeq(slices.Collect(maps.Keys(was)), maps.Keys(now)) {
			changed = key != "*" && restoreAt(was, now, append([]string{key}, path[1:]...)...) || changed
		}
		return changed
	}
	if len(path) > 1 {
		inWas, _ := was[key].(document)
		inNow, isTable := now[key].(document)
		if !isTable {
			inNow = document{}
		}
		if changed = restoreAt(inWas, inNow, path[1:]...); changed {
			now[key] = inNow
		}
		return changed
	}
	if reflect.DeepEqual(was[key], now[key]) {
		return false
	}
	if now[key] = was[key]; was[key] == nil {
		delete(now, key)
	}
	return true
}

func restoreTOML(keys ...string) restorer {
	return func(_ string, was, now []byte) []byte {
		before, after := document{}, document{}
		if toml.Unmarshal(withoutBOM(was), &before) != nil {
			return now
		}
		if toml.Unmarshal(withoutBOM(now), &after) != nil {
			return was
		}
		changed := false
		for _, key := range keys {
			changed = restoreAt(before, after, strings.Split(key, ".")...) || changed
		}
		if !changed {
			return now
		}
		restored, err := toml.Marshal(after)
		if err != nil {
			return was
		}
		return restored
	}
}

// restorePackageJSON restores the runner's settings, and the scripts that the command comes to. The other members
// keep their bytes, since the order inside "exports" has a meaning.
func restorePackageJSON(command string, was, now []byte) []byte {
	var before, after document
	var members map[string]json.RawMessage
	if len(was) > 0 && json.Unmarshal(withoutBOM(was), &before) != nil {
		return now
	}
	if json.Unmarshal(withoutBOM(now), &after) != nil || json.Unmarshal(withoutBOM(now), &members) != nil || after == nil {
		return was
	}
	var changed []string
	scripts, _ := before["scripts"].(document)
	for _, name := range scriptsReached(command, scripts) {
		for _, hook := range []string{"pre", "", "post"} {
			if len(was) > 0 && restoreAt(before, after, "scripts", hook+name) {
				changed = append(changed, "scripts")
			}
		}
	}
	for _, key := range []string{"jest", "vitest", "babel", "mocha", "ava", "tap"} {
		if restoreAt(before, after, key) {
			changed = append(changed, key)
		}
	}
	if changed == nil {
		return now
	}
	var original map[string]json.RawMessage
	_ = json.Unmarshal(withoutBOM(was), &original) // It was read above.
	for _, key := range changed {
		if members[key] = original[key]; key == "scripts" {
			members[key], _ = json.Marshal(after[key])
		}
	}
	maps.DeleteFunc(members, func(_ string, value json.RawMessage) bool { return value == nil })
	restored, _ := json.MarshalIndent(members, "", "  ")
	return restored
}

// scriptsReached also starts from each script that is named for tests, since a Makefile or a workspace's root may call any of those.
func scriptsReached(command string, scripts document) []string {
	reached, texts, forTests := []string{"test"}, []string{command}, regexp.MustCompile(`(^|[:_-])(tests?|unit|spec)([:_-]|$)`)
	for _, name := range slices.Sorted(maps.Keys(scripts)) {
		if name != "test" && forTests.MatchString(name) {
			reached = append(reached, name)
		}
	}
	for i := 0; i < len(reached) || len(texts) > 0; i++ {
		if i < len(reached) {
			text, _ := scripts[reached[i]].(string)
			texts = append(texts, text)
		}
		for word := range strings.FieldsFuncSeq(strings.Join(texts, " "), func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`;&|"'()`, r) }) {
			if scripts[word] != nil && !slices.Contains(reached, word) {
				reached = append(reached, word)
			}
		}
		texts = nil
	}
	return reached
}

// restoreCheckedFiles restores TypeScript's settings, which may have comments, if they may take in fewer files than before.
// Tests of types do not run in a file that is left out.
func restoreCheckedFiles(_ string, was, now []byte) []byte {
	listed := func(data []byte, keys string) []string {
		lists := regexp.MustCompile(`"(?:`+keys+`)"\s*:\s*(\[[^\]]*\])`).FindAllSubmatch(regexp.MustCompile(`(?m)\s//.*`).ReplaceAll(data, nil), -1)
		var entries []string
		for _, list := range lists {
			entries = append(entries, regexp.MustCompile(`"[^"]*"`).FindAllString(string(list[1]), -1)...)
		}
		return entries
	}
	within := func(some, all []string) bool {
		return !slices.ContainsFunc(some, func(entry string) bool { return !slices.Contains(all, entry) })
	}
	before, after := listed(was, "files|include|references"), listed(now, "files|include|references")
	// With no list, every file is taken in.
	if len(was) == 0 || within(before, after) && (before != nil || after == nil) && within(listed(now, "exclude"), listed(was, "exclude")) {
		return now
	}
	return was
}

// restoreSection restores one section of an INI file.
func restoreSection(heading string) restorer {
	split := func(data []byte) (section, rest []byte) {
		inside := false
		for line := range bytes.Lines(withoutBOM(data)) {
			if bytes.HasPrefix(line, []byte("[")) {
				inside = bytes.HasPrefix(line, []byte(heading))
			}
			if inside {
				section = append(section, line...)
			} else {
				rest = append(rest, line...)
			}
		}
		return bytes.TrimSpace(section), rest
	}
	return func(_ string, was, now []byte) []byte {
		old, _ := split(was)
		current, rest := split(now)
		if bytes.Equal(old, current) {
			return now
		}
		return slices.Concat(rest, []byte("\n"), old, []byte("\n"))
	}
}
