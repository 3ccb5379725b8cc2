package persistence

import "github.com/crewlatch/crewlatch/messages"

// RunClaims: Str(run id).
var RunClaims = newTable[messages.RunClaim]("run-claim")
