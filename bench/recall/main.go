// Command recall measures how often recall finds the memory that answers a question.
//
// Each NAME.json in the directory that it is given is a set: {"memories": ["…"], "questions": [["query", index of the memory]]}.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"text/tabwriter"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/messages"
)

const shown = 5

type set struct {
	Memories  []string   `json:"memories"`
	Questions []question `json:"questions"`
}

type question struct {
	query  string
	answer int
}

func (q *question) UnmarshalJSON(data []byte) error {
	return json.Unmarshal(data, &[]any{&q.query, &q.answer})
}

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: recall DIR")
		os.Exit(2)
	}
	if err := run(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "recall:", err)
		os.Exit(1)
	}
}

func run(dir string) error {
	paths, _ := filepath.Glob(filepath.Join(dir, "*.json"))
	if len(paths) == 0 {
		return fmt.Errorf("%s has no .json file", dir)
	}
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(out, "set\tmemories\tquestions\thit@%d, stored in order\tstored shuffled\n", shown)
	for _, path := range paths {
		var s set
		data, err := os.ReadFile(path)
		if err = errors.Join(err, json.Unmarshal(data, &s)); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		inOrder, err := hitRate(s)
		if err != nil {
			return err
		}
		shuffled, err := hitRate(s.shuffled())
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%s\t%d\t%d\t%.3f\t%.3f\n", strings.TrimSuffix(filepath.Base(path), ".json"), len(s.Memories), len(s.Questions), inOrder, shuffled)
	}
	return out.Flush()
}

// shuffled returns the set in an order in which a memory's neighbours say nothing about it.
func (s set) shuffled() set {
	places := rand.New(rand.NewPCG(1, 1)).Perm(len(s.Memories))
	mixed := set{Memories: make([]string, len(places))}
	for i, place := range places {
		mixed.Memories[place] = s.Memories[i]
	}
	for _, q := range s.Questions {
		mixed.Questions = append(mixed.Questions, question{q.query, places[q.answer]})
	}
	return mixed
}

func hitRate(s set) (float64, error) {
	sys, err := crewlatch.Open(crewlatch.Options{})
	if err != nil {
		return 0, err
	}
	defer sys.Close()
	session, err := sys.NewSession(crewlatch.SessionOptions{Agent: "reader", Dir: os.TempDir()})
	if err != nil {
		return 0, err
	}
	ctx, hits := context.Background(), 0
	for _, content := range s.Memories {
		if _, err := session.Remember(ctx, messages.Remember{Content: content}); err != nil {
			return 0, err
		}
	}
	for _, q := range s.Questions {
		if q.answer < 0 || q.answer >= len(s.Memories) {
			return 0, fmt.Errorf("%q is answered by memory %d, of %d", q.query, q.answer, len(s.Memories))
		}
		found, err := session.Recall(ctx, messages.Recall{Query: q.query, Limit: shown})
		if err != nil {
			return 0, err
		}
		for _, m := range found.Results {
			if m.Content == s.Memories[q.answer] {
				hits++
			}
		}
	}
	return float64(hits) / float64(len(s.Questions)), nil
}
