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
	return sys.dump(ctx, w, messages.DumpBackup)
}

// Export writes every record as one line of JSON.
func (sys *System) Export(ctx context.Context, w io.Writer) error {
	return sys.dump(ctx, w, messages.DumpExport)
}

// CheckStore checks the store's files against their checksums.
func (sys *System) CheckStore(ctx context.Context) error {
	return sys.dump(ctx, io.Discard, messages.DumpCheck)
}

func (sys *System) dump(ctx context.Context, w io.Writer, what messages.Dump) error {
	if embedded, ok := sys.link.(link.InProcess); ok {
		return embedded.Hub.Dump(w, what, embedded.Tenant)
	}
	if sys.starter != nil {
		if err := sys.starter.Start(ctx); err != nil {
			return err
		}
	}
	return sys.home.Dump(ctx, w, what)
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
