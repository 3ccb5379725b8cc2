//go:build failpoints

package failpoint

import "os"

var live = Name(os.Getenv(Variable))

// On reports whether a failpoint is the live one.
func On(name Name) bool { return name == live }
