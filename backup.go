package crewlatch

import (
	"context"
	"io"

	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/daemon"
	"github.com/crewlatch/crewlatch/transport/link"
)

// Backup writes the whole store as it is at one moment, while the hub goes on.
func (sys *System) Backup(ctx context.Context, w io.Writer) error {
	return sys.dump(ctx, w, messages.DumpBackup, "")
}

// Export writes every record of this machine's own agents as one line of JSON.
func (sys *System) Export(ctx context.Context, w io.Writer) error {
	return sys.ExportTenant(ctx, w, messages.LocalTenant)
}

// ExportTenant is Export for a tenant of a team hub.
func (sys *System) ExportTenant(ctx context.Context, w io.Writer, tenant string) error {
	if tenant != messages.LocalTenant {
		if _, err := sys.Keys(ctx, tenant); err != nil { // It names the tenants if there is no such one.
			return err
		}
	}
	return sys.dump(ctx, w, messages.DumpExport, tenant)
}

// CheckStore checks the store's files against their checksums.
func (sys *System) CheckStore(ctx context.Context) error {
	return sys.dump(ctx, io.Discard, messages.DumpCheck, "")
}

func (sys *System) dump(ctx context.Context, w io.Writer, what messages.Dump, tenant string) error {
	if embedded, ok := sys.link.(link.InProcess); ok {
		return embedded.Hub.Dump(w, what, tenant)
	}
	return sys.operate(ctx, func() error { return sys.home.Dump(ctx, w, what, tenant) })
}

// Restore makes the store of a data directory that has none from a backup, and
// returns the number of records. home is as in ConnectOptions; Options.Dir can
// be its subdirectory "store". A damaged backup is refused and leaves nothing.
func Restore(ctx context.Context, home string, backup io.Reader) (records int, err error) {
	found, err := daemon.FindHome(home)
	if err != nil {
		return 0, err
	}
	return found.Restore(ctx, backup, orDiscard(nil))
}
