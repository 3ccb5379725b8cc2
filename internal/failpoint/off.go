//go:build !failpoints

package failpoint

// On reports whether a failpoint is live, which in this build none is.
func On(Name) bool { return false }
