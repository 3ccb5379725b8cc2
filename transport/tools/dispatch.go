package tools

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"

	"github.com/crewlatch/crewlatch/actors/session/replay"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/session"
)

func replayStoreOf(s *session.Session) (*replay.Store, error) {
	return session.Part(s, func(s *session.Session) (*replay.Store, error) {
		store, err := replay.Start(s.Supervisor(), s)
		if err == nil {
			s.OnClose(func() { store.ReportCounts(context.Background()) })
		}
		return store, err
	})
}

// fingerprint is the same for calls in one project of one tool with arguments that mean the same.
func fingerprint(call *Call) (string, error) {
	encoded, err := messages.JSON(call.Args)
	var args any // Decoding and encoding again puts keys in order, at every depth.
	if err == nil {
		decoder := json.NewDecoder(bytes.NewReader(encoded))
		decoder.UseNumber()
		err = decoder.Decode(&args)
	}
	if err != nil {
		return "", messages.Errorf(messages.InvalidInput, "the arguments cannot be written as JSON: %v", err)
	}
	if members, ok := args.(map[string]any); ok {
		maps.DeleteFunc(members, func(_ string, value any) bool { return value == nil })
	}
	parts := []any{call.Session.Project.ID, call.Tool.Name, args}
	// What a gate, a search or a command gave in one work tree says nothing about another.
	if s := call.Session; s != s.Start() && call.Tool.cwd != nil {
		parts = append(parts, s.Project.Root)
	}
	sum := sha256.Sum256(messages.MustJSON(parts))
	return hex.EncodeToString(sum[:]), nil
}

// dispatch runs an admitted call, or serves it from the response cache, and releases its result.
func dispatch(ctx context.Context, call *Call) (Result, messages.Lineage) {
	if !call.Tool.Cacheable {
		return runAndRelease(ctx, call)
	}
	return serveCached(ctx, call)
}

func serveCached(ctx context.Context, call *Call) (Result, messages.Lineage) {
	store, err := replayStoreOf(call.Session)
	if err != nil {
		return Failure(call.Refuse(err)), messages.Lineage{}
	}
	id, err := fingerprint(call)
	if err != nil {
		return Failure(call.Refuse(err)), messages.Lineage{}
	}
	version := sha256.Sum256([]byte(call.files.Policy.Version))
	id += string(version[:])
	if found := store.FindResponse(ctx, id); found != nil {
		if unchanged, restamped := call.files.Unchanged(found.Sources); unchanged {
			if restamped != nil {
				store.KeepResponse(&replay.Response{ID: id, Value: found.Value, Sources: restamped})
			}
			store.Count(messages.CountReuse{ResponseHits: 1})
			lineage := messages.Lineage{State: messages.LineageSources, Sources: found.Sources}
			if len(found.Sources) == 0 {
				lineage.State = messages.LineageSourceFree
			}
			return Result{Value: messages.RawJSON(bytes.Clone(found.Value)), Notes: Notes{Cached: true}}, lineage
		}
	}
	result, lineage := runAndRelease(ctx, call)
	if result.Err != nil || lineage.State == messages.LineageUnknown || ctx.Err() != nil {
		return result, lineage
	}
	// The result was masked by the policy at its release, which may not be the one in id.
	if now, err := PolicyOf(call.Session); err == nil && now == call.files.Policy {
		if value, err := messages.JSON(result.Value); err == nil {
			store.KeepResponse(&replay.Response{ID: id, Value: value, Sources: lineage.Sources})
		}
	}
	return result, lineage
}

func runAndRelease(ctx context.Context, call *Call) (Result, messages.Lineage) {
	if _, masked := call.masks(call.Tool.ReadsOnlyFiles); masked {
		report, rules := call.Progress, call.files.Policy
		call.Progress = func(text string) { report(rules.Mask(text)) }
	}
	result := run(ctx, call)
	return release(call, result, call.files.Seen()), call.lineage()
}
