package settings

// MachineFile is the name of the settings file in the data directory.
const MachineFile = "settings.toml"

// Machine is the contents of a MachineFile.
type Machine struct {
	// Slots says how many commands may hold each slot at once. A name that is not here has one.
	Slots map[string]int `toml:"slots"`
}
