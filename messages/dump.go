package messages

// Dump names something that a hub writes out for its operator.
type Dump string

// The dumps.
const (
	// DumpBackup is the whole store, for restoring.
	DumpBackup Dump = "backup"
	// DumpExport is a tenant's records as JSON Lines.
	DumpExport Dump = "export"
	// DumpCheck is empty, and fails if the store's files are damaged.
	DumpCheck Dump = "check"
)
