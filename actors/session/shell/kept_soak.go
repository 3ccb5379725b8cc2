//go:build soak

package shell

// keptJobs lets a session that runs few commands fill its table within the soak test's warm-up.
const keptJobs = 32
