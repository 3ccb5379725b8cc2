package persistence

import "github.com/crewlatch/crewlatch/messages"

// The tables of replay and of the agent's cache. Each comment gives the key's parts.
var (
	// KeyRecords: Str(agent), Str(idempotency key).
	KeyRecords = newTable[messages.KeyRecord]("key")
	// OutcomeParts: Str(attempt), Str(state), Num(part).
	OutcomeParts = newTable[[]byte]("key-part")

	// CacheValues: Str(key).
	CacheValues = newTable[messages.CacheRecord]("cache")
	// CacheValueParts: Str(key), Num(part).
	CacheValueParts = newTable[[]byte]("cache-part")
	// Originals: Str(ccr id).
	Originals = newTable[messages.CacheRecord]("original")
	// OriginalParts: Str(ccr id), Num(part).
	OriginalParts = newTable[[]byte]("original-part")
	// CacheCounts has one record in each tenant.
	CacheCounts = newTable[messages.CacheCounts]("cache-counts")
)
