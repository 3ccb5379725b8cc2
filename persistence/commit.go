package persistence

import (
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/crewlatch/crewlatch/messages"
)

// Limits of one Commit. They keep a group within Badger's transaction cap.
const (
	MaxCommitOps = 10_000
	// MaxCommitCost bounds the sum of Op.Cost.
	MaxCommitCost = 1 << 20
	// MaxValueBytes bounds one value. In memory, Badger panics on one of a full MiB.
	MaxValueBytes = 1<<20 - 1
	// MaxKeyBytes bounds one key.
	MaxKeyBytes = 16 << 10
)

// Op is one put or delete.
type Op struct {
	Key    string
	Value  []byte
	Delete bool
	// ExpiresAt is in Unix seconds; 0 is never.
	ExpiresAt int64
}

// Until makes a put vanish within a second after t. It is for retention, not for leases.
func (o Op) Until(t time.Time) Op {
	o.ExpiresAt = t.Unix() + 1
	return o
}

// Cost is what the operation counts towards MaxCommitCost. A large value goes
// to the value log and counts a quarter, which bounds a commit at 4 MiB in all.
func (o Op) Cost() int {
	const overhead = 32
	if len(o.Value) >= inlineValueBytes {
		return overhead + len(o.Key) + len(o.Value)/4
	}
	return overhead + len(o.Key) + len(o.Value)
}

// Commit asks the persistence actor to apply Ops, all or none, and to sync them.
type Commit struct {
	// Writer is the incarnation of the sending actor. Once one of its commits
	// fails, all its later ones do: they may build on the one that was lost.
	Writer uint64
	Ops    []Op
	// Essential lets a small write that ends or frees something use the disk's reserve.
	Essential bool
	// ReplyTo gets one Committed for each Commit, in order.
	ReplyTo *actor.PID
}

// Committed reports the end of a Commit. With no Err it is on disk.
type Committed struct{ Err error }

// Retire tells the persistence actor that a failed Writer will send no more.
type Retire struct{ Writer uint64 }

// IgnoreDeadLetterLogging keeps users' data out of protoactor's log.
func (*Commit) IgnoreDeadLetterLogging() {}

// cost returns the commit's cost, or too_large.
func (c *Commit) cost() (int, error) {
	total := 0
	for _, op := range c.Ops {
		if len(op.Value) > MaxValueBytes || len(op.Key) > MaxKeyBytes {
			return 0, messages.Errorf(messages.TooLarge, "a record of %d bytes with a key of %d cannot be stored; the limits are %d and %d",
				len(op.Value), len(op.Key), MaxValueBytes, MaxKeyBytes)
		}
		total += op.Cost()
	}
	if len(c.Ops) > MaxCommitOps || total > MaxCommitCost {
		return 0, messages.Errorf(messages.TooLarge, "a change of %d records and %d bytes does not fit one transaction; make it in parts", len(c.Ops), total)
	}
	return total, nil
}
