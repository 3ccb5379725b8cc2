// Package apitest has the tests that drive a whole hub and its sessions through the embedding API, in one process.
// They share one test binary, since each that links the whole program adds seconds to `make test`.
package apitest
