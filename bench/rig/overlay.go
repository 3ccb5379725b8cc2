package rig

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Edit changes one source file for one build. The tree stays as it is.
type Edit struct {
	// File is a path from the module's root.
	File string
	// Old must occur exactly once in File. Without it, File must not exist and New is its text.
	Old, New string
}

// Apply returns the edited text of each file, by absolute path.
func Apply(edits []Edit) (map[string]string, error) {
	root, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err != nil {
		return nil, fmt.Errorf("finding the module's root: %w", err)
	}
	texts := map[string]string{}
	for _, edit := range edits {
		path := filepath.Join(strings.TrimSpace(string(root)), edit.File)
		text, exists := texts[path]
		if !exists {
			data, err := os.ReadFile(path)
			text, exists = string(data), err == nil
		}
		switch n := strings.Count(text, edit.Old); {
		case edit.Old == "" && exists:
			return nil, fmt.Errorf("an edit no longer applies: %s exists", edit.File)
		case n != 1:
			return nil, fmt.Errorf("an edit no longer applies: %s has %q %d times, not once", edit.File, edit.Old, n)
		}
		texts[path] = strings.Replace(text, edit.Old, edit.New, 1)
	}
	return texts, nil
}

// BuildEdited compiles the crewlatch binary, with the edits, into dir and returns its path.
func BuildEdited(dir string, edits []Edit) (string, error) {
	texts, err := Apply(edits)
	if err != nil {
		return "", err
	}
	overlay := struct{ Replace map[string]string }{map[string]string{}}
	for path, text := range texts {
		overlay.Replace[path] = filepath.Join(dir, fmt.Sprintf("edit%d.go", len(overlay.Replace)))
		if err := os.WriteFile(overlay.Replace[path], []byte(text), 0o600); err != nil {
			return "", err
		}
	}
	listing, binary := filepath.Join(dir, "overlay.json"), filepath.Join(dir, "crewlatch")
	data, err := json.Marshal(overlay)
	if err == nil {
		err = os.WriteFile(listing, data, 0o600)
	}
	if err != nil {
		return "", err
	}
	return binary, Build("cmd/crewlatch", binary, "-overlay", listing)
}
