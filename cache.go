package crewlatch

import (
	"context"

	"github.com/crewlatch/crewlatch/messages"
)

// CacheSet stores a value for all agents of the tenant.
func (s *Session) CacheSet(ctx context.Context, req messages.CacheSet) (messages.CacheStored, error) {
	return call[messages.CacheStored](ctx, s, "cache_set", req)
}

// CacheGet reads a value. One that is absent or has expired is a miss, not a failure.
func (s *Session) CacheGet(ctx context.Context, req messages.CacheGet) (messages.CacheEntry, error) {
	return call[messages.CacheEntry](ctx, s, "cache_get", req)
}

// Compress shortens JSON or a log, and keeps the original if anything is lost.
func (s *Session) Compress(ctx context.Context, req messages.Compress) (messages.Compressed, error) {
	return call[messages.Compressed](ctx, s, "compress", req)
}

// RetrieveOriginal returns the exact content that a lossy Compress was given.
func (s *Session) RetrieveOriginal(ctx context.Context, req messages.RetrieveOriginal) (messages.Original, error) {
	return call[messages.Original](ctx, s, "retrieve", req)
}

// CacheStats returns the tenant's counts.
func (s *Session) CacheStats(ctx context.Context) (messages.CacheCounts, error) {
	return call[messages.CacheCounts](ctx, s, "cache_stats", messages.CacheStats{})
}
