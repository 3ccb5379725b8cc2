package hub

import (
	"context"
	"io"

	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// Dump writes something that is too large for a reply. It is for the hub's operator alone.
func (h *Hub) Dump(w io.Writer, what messages.Dump, tenant string) error {
	if err := h.store.Confirm(context.Background()); err != nil { // It ends with the term at the latest.
		return err
	}
	switch what {
	case messages.DumpBackup:
		return h.store.Backup(w)
	case messages.DumpExport:
		return h.store.Export(w, tenant)
	case messages.DumpCheck:
		return h.store.Verify()
	default:
		return messages.Errorf(messages.HubOutdated, "the hub cannot dump %q", what)
	}
}

// Restore is persistence.Restore, for the code that owns a hub's directory.
var Restore = persistence.Restore
