package settings

import (
	"bytes"
	"fmt"

	"github.com/pelletier/go-toml/v2"
)

// ProjectFile is the name of a project's settings file.
const ProjectFile = "crewlatch.toml"

// Project is the contents of a ProjectFile.
type Project struct {
	// Name makes directories with the same name one project. A change applies to new sessions.
	Name string `toml:"name"`
	GateSettings
	// Land is nil in a project that has no merge queue.
	Land  *Land `toml:"land"`
	Locks Locks `toml:"locks"`
	PolicySettings

	// text is the file, and offsets has where each key stands in it.
	text    []byte
	offsets map[string]int
}

// Position returns file with the line of a key, or else of the nearest table that would hold it.
func (p *Project) Position(file string, key ...string) string {
	for ; len(key) > 0; key = key[:len(key)-1] {
		if offset, found := p.offsets[spell(key)]; found {
			return fmt.Sprintf("%s:%d", file, lineAt(p.text, offset))
		}
	}
	return file
}

// ProjectName returns the name in a ProjectFile even if other lines are wrong,
// so that a typo elsewhere does not move a session into another project.
func ProjectName(data []byte) string {
	for line := range bytes.Lines(asUTF8(data)) {
		if bytes.HasPrefix(bytes.TrimSpace(line), []byte("[")) {
			break
		}
		var top struct {
			Name string `toml:"name"`
		}
		if toml.Unmarshal(line, &top) == nil && top.Name != "" {
			return top.Name
		}
	}
	return ""
}
