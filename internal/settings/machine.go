package settings

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// MachineFile is the name of the settings file in the data directory.
const MachineFile = "settings.toml"

// Machine is the contents of a MachineFile.
type Machine struct {
	// Slots says how many commands may hold each slot at once, as in `build = 2`. The default is one.
	Slots map[string]int `toml:"slots"`
	// Notify is a shell command that gets each new item that needs a person, as JSON on standard input.
	Notify string `toml:"notify"`
}

// ReadMachine returns the settings of a data directory, which need not have any.
func ReadMachine(home string) (Machine, error) {
	path := filepath.Join(home, MachineFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Machine{}, nil
	}
	if err != nil {
		return Machine{}, err
	}
	return Decode[Machine](path, data)
}
