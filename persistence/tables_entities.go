package persistence

import "github.com/crewlatch/crewlatch/messages"

// The tables of entities. Each comment gives the key's parts.
var (
	// Entities: Str(name).
	Entities = newTable[messages.EntityRecord]("entity")
	// Uploads: Str(upload), Num(part). The value is a JSON array of records.
	Uploads = newTable[[]byte]("entity-upload")

	// entityCells: Str(entity), then what the entities actor chooses. See Cells.
	entityCells = newTable[[]byte]("cell")
	// entityJournal: Str(entity), Num(stage).
	entityJournal = newTable[[]byte]("cell-journal")
)

// EntityCells returns the cells that hold an entity's records and their index.
func EntityCells(tenant, entity string) Cells {
	return Cells{Root: entityCells.In(tenant).Str(entity), journal: entityJournal.In(tenant).Str(entity)}
}
