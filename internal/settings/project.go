package settings

import (
	"bytes"

	"github.com/pelletier/go-toml/v2"
)

// ProjectFile is the name of a project's settings file.
const ProjectFile = "crewlatch.toml"

// Project is the contents of a ProjectFile.
type Project struct {
	// Name makes directories with the same name one project.
	Name  string `toml:"name"`
	Locks Locks  `toml:"locks"`
	GateSettings
	// Land is nil in a project that has no merge queue.
	Land *Land `toml:"land"`
	PolicySettings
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
