package hosts

import (
	"reflect"
	"slices"
	"strings"
)

// jsonEdit adapts an edit of a document to one of a file.
func jsonEdit(change func(*document, *trace) error) edit {
	return func(data []byte, t *trace) ([]byte, error) {
		d, err := parseDocument(data)
		if err != nil {
			return nil, err
		}
		before := d.text
		if err := change(d, t); err != nil {
			return nil, err
		}
		switch {
		case slices.Equal(before, d.text):
			return data, nil
		case strings.TrimSpace(string(d.text)) == "{}" && !t.found(wholeDocument):
			return nil, nil
		default:
			return d.bytes(), nil
		}
	}
}

// wholeDocument is the trace's name for a file that held an object before set-up.
const wholeDocument = "."

// noteFound records what is already there on the way to path, on the first set-up of a file.
func (d *document) noteFound(t *trace, path ...string) {
	if !t.first {
		return
	}
	if !t.blank {
		t.note(wholeDocument)
	}
	for i := range path {
		if d.find(path[:i+1]...) != nil {
			t.note(strings.Join(path[:i+1], "."))
		}
	}
}

// prune removes the containers on the way to path that are empty now and were not there before set-up.
func (d *document) prune(t *trace, path ...string) error {
	for ; len(path) > 0; path = path[:len(path)-1] {
		v := d.find(path...)
		if v == nil || t.found(strings.Join(path, ".")) || v.EndOffset-v.StartOffset > len("{}") {
			return nil
		}
		if err := d.removeMember(path...); err != nil {
			return err
		}
	}
	return nil
}

// ownsServer reports whether the entry named crewlatch is set-up's, to change or remove.
func (d *document) ownsServer(h Host, t *trace) bool {
	entry := d.find(h.serversKey, serverName)
	extra := slices.ContainsFunc(childrenOf(entry), func(c child) bool {
		return !slices.Contains([]string{"type", "command", "args", "env", "environment", "trust"}, c.name)
	})
	return entry != nil && !extra && h.serverOf(d).plain() && !t.found(h.serversKey+"."+serverName)
}

func addJSONServer(h Host, launch Launch) edit {
	return jsonEdit(func(d *document, t *trace) error {
		d.noteFound(t, h.serversKey, serverName)
		entry := d.find(h.serversKey, serverName)
		want := launch.server(h, h.serverOf(d))
		if entry != nil {
			if reflect.DeepEqual(h.serverOf(d), want) {
				return nil
			}
			if !d.ownsServer(h, t) {
				t.remark = keptOwnEntry
				return nil
			}
			if err := d.removeMember(h.serversKey, serverName); err != nil {
				return err
			}
		}
		return d.add([]string{h.serversKey}, serverName, h.entryOf(want))
	})
}

const keptOwnEntry = "its crewlatch entry is your own and stays as it is"

func removeJSONServer(h Host) edit {
	return jsonEdit(func(d *document, t *trace) error {
		if !d.ownsServer(h, t) {
			if d.find(h.serversKey, serverName) != nil {
				t.remark = keptOwnEntry
			}
			return nil
		}
		if err := d.removeMember(h.serversKey, serverName); err != nil {
			return err
		}
		return d.prune(t, h.serversKey)
	})
}

// findHook returns the position of crewlatch's hook among an event's, or -1.
func (d *document) findHook(event hookEvent) int {
	return slices.IndexFunc(childrenOf(d.find("hooks", event.name)), func(c child) bool {
		ours, flag := decode[hook](c.value).ours()
		return ours && flag == event.flag
	})
}

func addHooks(h Host, launch Launch) edit {
	return jsonEdit(func(d *document, t *trace) error {
		d.noteFound(t, "version")
		for _, event := range h.events {
			d.noteFound(t, "hooks", event.name)
		}
		if h.hookLayout == cursorHooks && d.find("version") == nil {
			if err := d.add(nil, "version", 1); err != nil {
				return err
			}
		}
		for _, event := range h.events {
			want, list := launch.hook(h, event), d.find("hooks", event.name)
			if i := d.findHook(event); i >= 0 {
				if decode[hook](childrenOf(list)[i].value).command() == want.command() {
					continue // Its timeout and matcher may be the user's.
				}
				if err := d.remove(list, i); err != nil {
					return err
				}
			}
			if err := d.add([]string{"hooks", event.name}, "", want); err != nil {
				return err
			}
		}
		return nil
	})
}

func removeHooks(h Host) edit {
	return jsonEdit(func(d *document, t *trace) error {
		removed := false
		for _, event := range slices.Backward(h.events) {
			if i := d.findHook(event); i >= 0 {
				removed = true
				if err := d.remove(d.find("hooks", event.name), i); err != nil {
					return err
				}
				if err := d.prune(t, "hooks", event.name); err != nil {
					return err
				}
			}
		}
		// Without a trace, hooks that remain may be what the version is there for.
		if removed && h.hookLayout == cursorHooks && !t.found("version") && (d.find("hooks") == nil || t.found("hooks")) {
			return d.removeMember("version")
		}
		return nil
	})
}
