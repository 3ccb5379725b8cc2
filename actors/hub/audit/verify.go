package audit

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"time"

	"github.com/crewlatch/crewlatch/messages"
)

// Verify reads a chain page by page and checks every link and signature. It trusts the hub for nothing but its public key.
func Verify(ctx context.Context, tenant string, read func(context.Context, messages.ReadAudit) (messages.AuditPage, error)) (v messages.AuditVerified, err error) {
	broken := func(format string, args ...any) error {
		return messages.Errorf(messages.AuditBroken, "the audit log of %s is broken: "+format, append([]any{v.Tenant}, args...)...)
	}
	var last messages.AuditEntry
	for {
		page, err := read(ctx, messages.ReadAudit{Tenant: tenant, After: new(last.Position), Limit: messages.MaxAuditLimit})
		if err != nil {
			return v, err
		}
		if v.Entries == 0 {
			v.Tenant, v.PublicKey = page.Tenant, page.PublicKey
		}
		for _, e := range page.Entries {
			switch first := v.Entries == 0; {
			case !signed(v, e):
				return v, broken("entry %d is not as the hub signed it", e.Position)
			case first && e.Position > 1 && !expired(e.PreviousAt, page.Now):
				return v, broken("the entries before %d are missing, and have not expired", e.Position)
			case first:
				v.Expired = e.Position - 1
			case e.Position != last.Position+1:
				return v, broken("entry %d is followed by %d", last.Position, e.Position)
			case !bytes.Equal(e.Previous, last.Hash):
				return v, broken("entry %d does not follow from %d", e.Position, last.Position)
			}
			last, v.Entries = e, v.Entries+1
		}
		if page.HasMore && len(page.Entries) > 0 {
			continue
		}
		switch v.Head = page.Head; {
		case v.Entries == 0 && page.Last != nil && signed(v, *page.Last) && expired(page.Last.At, page.Now):
			v.Expired = page.Last.Position
		case v.Head != last.Head():
			return v, broken("it ends at entry %d, and its head is %s", last.Position, v.Head)
		}
		return v, nil
	}
}

func signed(v messages.AuditVerified, e messages.AuditEntry) bool {
	return len(v.PublicKey) == ed25519.PublicKeySize && bytes.Equal(e.Hash, e.Digest(v.Tenant)) && ed25519.Verify(v.PublicKey, e.Hash, e.Signature)
}

// expired allows for a store that drops a record a moment early.
func expired(at, now time.Time) bool { return now.Sub(at) > messages.AuditRetention-time.Minute }
