package settings

// GateSettings are the gates of a ProjectFile.
type GateSettings struct{}
