package persistence

import "github.com/crewlatch/crewlatch/messages"

// The tables of the hub itself, of memory and of the loop ledger. Each comment gives the key's parts.
var (
	// Counters: Str(what is counted). The value is the last number given out.
	Counters = newTable[uint64]("counter")
	// Receipts: Str(request id).
	Receipts = newTable[messages.Receipt]("receipt")

	// Sessions: Str(session id).
	Sessions = newTable[messages.SessionRecord]("session")
	// Peers: Str(agent).
	Peers = newTable[messages.PeerRecord]("peer")

	// Memories: Num(id).
	Memories = newTable[messages.MemoryRecord]("memory")
	// SupersededMemories: Num(id). A memory moves here when another replaces it.
	SupersededMemories = newTable[messages.MemoryRecord]("memory-superseded")
	// MemorySegments: Num(the first id that it covers). The value is part of the search index, and can be made again from Memories.
	MemorySegments = newTable[[]byte]("memory-segment")

	// Runs: Str(run id).
	Runs = newTable[messages.RunRecord]("run")
	// OpenRuns: Str(run id). The value is the run id.
	OpenRuns = newTable[string]("run-open")
	// RunsByName: Str(project), Str(name), Num(start order). The value is the run id.
	RunsByName = newTable[string]("run-name")
	// Laps: Str(run id), Num(lap).
	Laps = newTable[messages.Lap]("lap")
)
