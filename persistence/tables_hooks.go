package persistence

import "github.com/crewlatch/crewlatch/messages"

// RunClaims has the key Str(run id).
var RunClaims = newTable[messages.RunClaim]("run-claim")
