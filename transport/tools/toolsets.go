package tools

// Toolset is a group of tools that is switched on as one.
type Toolset struct {
	Name  string
	Tools []*Tool
}

// Toolsets are the built-in tools, in the order in which they are listed.
var Toolsets = []Toolset{
	{"memory", memoryTools},
	{"loops", loopTools},
	{"mesh", meshTools},
	{"shell", shellTools},
	{"files", fileTools},
	{"cache", cacheTools},
	{"entities", entityTools},
	{"tasks", taskTools},
}
