package load

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

// The kinds of item. An item is its kind, a slash and its token.
const (
	kindMemory  = "memory"
	kindCache   = "cache"
	kindRecord  = "record"
	kindMail    = "mail"
	kindRun     = "run"
	kindVerdict = "verdict"
	kindTask    = "task"
)

const (
	entity = "item"
	// steadyItems is how many memories, and how many records, an agent keeps under Options.Retention.
	steadyItems = 20
)

func item(kind, token string) string { return kind + "/" + token }

// owned is an item that its agent may delete.
type owned struct{ token, id string }

// due takes the oldest item off a list, if it is time to delete one.
func (l worker) due(list *[]owned) (oldest owned, ok bool) {
	if ok = len(*list) > steadyItems; l.crew.opts.Retention == 0 {
		ok = len(*list) > 0 && l.oneIn(5)
	}
	if ok {
		oldest, *list = (*list)[0], (*list)[1:]
	}
	return oldest, ok
}

func (l worker) remember() {
	token := l.crew.token()
	var id string
	l.attempt(l.keyOrNone(token), func(meta rig.Meta) Call {
		stored, made := call[messages.Remembered](l.Seat, "remember", messages.Remember{Content: token + " is a fact about the build"}, meta)
		if made.Outcome == OK {
			id = fmt.Sprint(stored.ID)
		}
		l.wrote(Write{Call: made, Item: item(kindMemory, token), ID: id})
		return made
	})
	if id != "" {
		l.memories = append(l.memories, owned{token, id})
		ids, made := l.other().findMemory(token)
		l.saw(made, id, strings.Join(ids, " "))
	}
	if old, ok := l.due(&l.memories); ok {
		l.wrote(Write{Call: l.forget(old.id), Item: item(kindMemory, old.token), Removes: true})
	}
}

func (s *Seat) forget(id string) Call {
	n, _ := strconv.ParseUint(id, 10, 64) // The load printed it.
	_, made := ask[struct{}](s, "forget", messages.Forget{ID: n})
	return made
}

func (s *Seat) findMemory(token string) (ids []string, made Call) {
	found, made := ask[messages.Recalled](s, "recall", messages.Recall{Query: token})
	for _, memory := range found.Results {
		if strings.HasPrefix(memory.Content, token) {
			ids = append(ids, fmt.Sprint(memory.ID))
		}
	}
	return ids, made
}

// cachedValue is now and then large enough for the store's value log.
func cachedValue(token string) messages.RawJSON {
	if sha256.Sum256([]byte(token))[0] < 16 {
		return messages.MustJSON(strings.Repeat(token, 10_000))
	}
	return messages.MustJSON(token)
}

func (l worker) cache() {
	token := l.crew.token()
	_, made := ask[struct{}](l.Seat, "cache_set", messages.CacheSet{Key: token, Value: cachedValue(token), TTLSeconds: l.crew.opts.Retention.Seconds()})
	l.wrote(Write{Call: made, Item: item(kindCache, token)})
	if made.Outcome == OK {
		ids, made := l.other().findCached(token)
		l.saw(made, token, strings.Join(ids, " "))
	}
}

func (s *Seat) findCached(token string) (ids []string, made Call) {
	entry, made := ask[messages.CacheEntry](s, "cache_get", messages.CacheGet{Key: token})
	if string(entry.Value) == string(cachedValue(token)) {
		ids = []string{token}
	}
	return ids, made
}

func (l worker) compress() {
	content := strings.Repeat(l.crew.token()+" is still waiting\n", 200)
	short, made := ask[messages.Compressed](l.Seat, "compress", messages.Compress{Content: content})
	if made.Outcome == OK {
		original, made := ask[messages.Original](l.other(), "retrieve", messages.RetrieveOriginal{CCRID: short.CCRID})
		l.saw(made, fmt.Sprintf("%x", sha256.Sum256([]byte(content))), fmt.Sprintf("%x", sha256.Sum256([]byte(original.Content))))
	}
}

// putRecord leaves the id to the hub, so that a write that happens twice makes two records.
func (l worker) putRecord() {
	token := l.crew.token()
	var id string
	l.attempt(l.keyOrNone(token), func(meta rig.Meta) Call {
		put := messages.EntityPut{Entity: entity, Records: []messages.Record{{"token": messages.MustJSON(token)}}}
		changed, made := call[messages.EntityChanged](l.Seat, "entity_put", put, meta)
		if made.Outcome == OK {
			id = strings.Join(changed.NewIDs, " ")
		}
		l.wrote(Write{Call: made, Item: item(kindRecord, token), ID: id})
		return made
	})
	if id != "" {
		l.records = append(l.records, owned{token, id})
		ids, made := l.other().queryRecords("cr_search_"+entity, fmt.Sprintf(`{"query":%q}`, token))
		l.saw(made, id, strings.Join(ids, " "))
	}
	if old, ok := l.due(&l.records); ok {
		_, made := ask[struct{}](l.Seat, "entity_put", messages.EntityPut{Entity: entity, Delete: []string{old.id}})
		l.wrote(Write{Call: made, Item: item(kindRecord, old.token), Removes: true})
	}
}

func (s *Seat) findRecord(token string) ([]string, Call) {
	return s.queryRecords("cr_filter_"+entity+"_by_token", fmt.Sprintf(`{"token":%q}`, token))
}

func (s *Seat) queryRecords(tool, args string) (ids []string, made Call) {
	found, made := ask[struct{ Results []struct{ ID string } }](s, tool, args)
	for _, record := range found.Results {
		ids = append(ids, record.ID)
	}
	return ids, made
}

// search at times rewrites the agent's file, at the same size, and then looks at it through the response cache.
func (l worker) search() {
	name := l.Name + ".txt"
	path := filepath.Join(l.crew.world.Dir, name)
	text, err := os.ReadFile(path)
	if err != nil || l.oneIn(2) {
		text = []byte(l.crew.token())
		must(os.WriteFile(path, text, 0o600))
	}
	found, made := ask[messages.FileMatches](l.Seat, "file_search", messages.FileSearch{Pattern: "^z", Path: name})
	var got string
	for _, match := range found.Matches {
		got += match.Text
	}
	l.saw(made, string(text), got)
	page, made := ask[messages.FilePage](l.Seat, "file_read", messages.FileRead{Path: name})
	l.saw(made, string(text), strings.TrimSpace(page.Content))
}
