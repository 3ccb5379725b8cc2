package messages

import (
	"encoding/json"
	"time"
)

// Limits of the agent's cache.
const (
	// MaxCacheKey is in characters.
	MaxCacheKey = 512
	// MaxCacheValue is in bytes: of the text for a string, else of the JSON.
	MaxCacheValue   = 1 << 20
	DefaultCacheTTL = 24 * time.Hour
	MaxCacheTTL     = 365 * 24 * time.Hour

	// MaxCompressBytes bounds the content of Compress.
	MaxCompressBytes = 10 << 20
	// MinCompressed is the least MaxBytes, and DefaultCompressed what a log is cut to without one.
	MinCompressed     = 64
	DefaultCompressed = 8 << 10
	// OriginalRetention is how long RetrieveOriginal has an original.
	OriginalRetention = min(30*24*time.Hour, maxRetention)
)

// CacheSet stores a value for all agents of the tenant.
type CacheSet struct {
	Write[CacheStored]
	Key string `json:"key" required:"true"`
	// Value is any JSON value but null.
	Value RawJSON `json:"value" required:"true"`
	// TTLSeconds is DefaultCacheTTL for 0.
	TTLSeconds float64 `json:"ttl_seconds,omitempty" default:"86400"`
}

// Validate checks the arguments.
func (r CacheSet) Validate() error {
	if err := CheckText("key", r.Key, MaxCacheKey); err != nil {
		return err
	}
	if !(r.TTLSeconds >= 0 && r.TTLSeconds <= MaxCacheTTL.Seconds()) {
		return Errorf(InvalidInput, "ttl_seconds must be 0 to %.0f (a year), not %v", MaxCacheTTL.Seconds(), r.TTLSeconds)
	}
	if !json.Valid(r.Value) {
		return Errorf(InvalidInput, "value must be JSON")
	}
	if len(r.Value) > MaxCacheValue {
		if content, _ := r.Content(); len(content) > MaxCacheValue {
			return Errorf(TooLarge, "value has %d bytes; the limit is %d. Store a path instead", len(content), MaxCacheValue)
		}
	}
	return nil
}

// Content returns the text of a Value that is a string, and any other as its JSON.
func (r CacheSet) Content() (content []byte, isText bool) {
	var text *string
	if json.Unmarshal(r.Value, &text) == nil && text != nil {
		return []byte(*text), true
	}
	return r.Value, false
}

// CacheStored answers CacheSet.
type CacheStored struct {
	ExpiresAt time.Time `json:"expires_at"`
}

// CacheGet reads a value.
type CacheGet struct {
	Read[CacheEntry]
	Key string `json:"key" required:"true"`
}

// Validate checks the key.
func (r CacheGet) Validate() error { return CheckText("key", r.Key, MaxCacheKey) }

// CacheEntry answers CacheGet.
type CacheEntry struct {
	Hit   bool    `json:"hit"`
	Value RawJSON `json:"value,omitempty"`
}

// CacheRecord is stored for a value or an original, beside the parts that hold its bytes.
type CacheRecord struct {
	Parts     int       `json:"parts"`
	IsText    bool      `json:"is_text,omitempty"`
	ExpiresAt time.Time `json:"expires_at"`
}

// Compress shortens JSON or a log.
type Compress struct {
	Content string `json:"content" required:"true"`
	// MaxBytes bounds the result. With 0, JSON is only minified and a log is cut to DefaultCompressed.
	MaxBytes int `json:"max_bytes,omitempty"`
}

// Validate checks the arguments.
func (r Compress) Validate() error {
	if len(r.Content) > MaxCompressBytes {
		return Errorf(TooLarge, "content has %d bytes; the limit is %d", len(r.Content), MaxCompressBytes)
	}
	if r.MaxBytes != 0 && r.MaxBytes < MinCompressed {
		return Errorf(InvalidInput, "max_bytes must be %d or more, not %d", MinCompressed, r.MaxBytes)
	}
	return nil
}

// Compressed answers Compress.
type Compressed struct {
	Compressed string `json:"compressed"`
	// Strategy is "none", "json", "json_sample" or "log".
	Strategy    string `json:"strategy"`
	BytesBefore int    `json:"bytes_before"`
	BytesAfter  int    `json:"bytes_after"`
	Lossy       bool   `json:"lossy"`
	// CCRID is set when Lossy is. RetrieveOriginal takes it.
	CCRID string `json:"ccr_id,omitempty"`
}

// RecordCompression counts a compression, and keeps the original of a lossy one.
type RecordCompression struct {
	Write[OriginalID]
	Original   []byte `json:"original,omitempty"`
	BytesSaved uint64 `json:"bytes_saved"`
}

// OriginalID answers RecordCompression. It is empty if no original was given.
type OriginalID struct {
	ID string `json:"id"`
}

// RetrieveOriginal asks for the original of a lossy compression.
type RetrieveOriginal struct {
	CCRID string `json:"ccr_id" required:"true"`
}

// Validate checks the id.
func (r RetrieveOriginal) Validate() error { return CheckText("ccr_id", r.CCRID, MaxCacheKey) }

// Original answers RetrieveOriginal.
type Original struct {
	Content string `json:"content"`
}

// ReadOriginal is RetrieveOriginal on the link, where the reply must carry any bytes.
type ReadOriginal struct {
	Read[[]byte]
	ID string `json:"id"`
}

// CacheStats asks for the tenant's counts.
type CacheStats struct{ Read[CacheCounts] }

// CacheCounts answers CacheStats.
type CacheCounts struct {
	KVHits       uint64 `json:"cache_kv_hits"`
	KVMisses     uint64 `json:"cache_kv_misses"`
	CompressRuns uint64 `json:"compress_runs"`
	BytesSaved   uint64 `json:"bytes_saved"`
	Replays      uint64 `json:"replays"`
	ResponseHits uint64 `json:"response_cache_hits"`
}

// CountReuse adds a session's reused results to the counts. It is a Read because nobody waits for it to be stored.
type CountReuse struct {
	Read[Done]
	Replays      uint64 `json:"replays,omitempty"`
	ResponseHits uint64 `json:"response_hits,omitempty"`
}
