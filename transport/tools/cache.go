package tools

import (
	"context"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/compress"
	"github.com/crewlatch/crewlatch/messages"
)

var cacheTools = []*Tool{
	forward[messages.CacheSet](Info{Name: "cache_set", Destructive: true, Description: "Cache a value, up to 1 MB, for all agents."}).with(writesHubAtOnce),
	forward[messages.CacheGet](Info{Name: "cache_get", ReadOnly: true, Description: "Read a cached value."}).with(readsHub),
	New(Info{Name: "compress", Description: "Shorten JSON or a log, keeping errors. If lossy, retrieve has the original."}, compressContent).with(writesHub),
	New(Info{Name: "retrieve", ReadOnly: true, Description: "Get the original of a compress."}, retrieveOriginal).with(readsHub),
	New(Info{Name: "cache_stats", ReadOnly: true, Description: "Count cache hits, replays and bytes saved."}, cacheStats).with(readsHub),
}

func compressContent(ctx context.Context, call *Call, req messages.Compress) (messages.Compressed, error) {
	result := compress.Compress(req.Content, req.MaxBytes)
	record := messages.RecordCompression{BytesSaved: uint64(result.BytesBefore - result.BytesAfter)}
	if result.Lossy {
		record.Original = []byte(req.Content)
	}
	kept, err := actors.AskHub(ctx, call.Session, record)
	result.CCRID = kept.ID
	return result, err
}

func retrieveOriginal(ctx context.Context, call *Call, req messages.RetrieveOriginal) (messages.Original, error) {
	content, err := actors.AskHub(ctx, call.Session, messages.ReadOriginal{ID: req.CCRID})
	return messages.Original{Content: string(content)}, err
}

func cacheStats(ctx context.Context, call *Call, req messages.CacheStats) (messages.CacheCounts, error) {
	store, err := replayStoreOf(call.Session)
	if err != nil {
		return messages.CacheCounts{}, err
	}
	store.ReportCounts(ctx)
	return actors.AskHub(ctx, call.Session, req)
}
