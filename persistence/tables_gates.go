package persistence

import "github.com/crewlatch/crewlatch/messages"

// The tables of gates.
var (
	// Pins: Str(pin key).
	Pins = newTable[messages.PinRecord]("pin")
	// Manifests: Str(pin key), Num(piece).
	Manifests = newTable[[]byte]("pin-manifest")
	// Accepted: Str(project), Str(path), Str(blob).
	Accepted = newTable[messages.Approval]("accepted")
	// UnannouncedPasses: Str(run id). The value is the id of a run whose pass has no memory yet.
	UnannouncedPasses = newTable[string]("pass-untold")
)
