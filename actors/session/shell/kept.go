//go:build !soak

package shell

import "github.com/crewlatch/crewlatch/messages"

const keptJobs = messages.KeptShellJobs
