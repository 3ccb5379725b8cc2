package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/messages"
)

func memoryCommand() *cobra.Command {
	return group("memory", "List, search, add and forget what agents remember",
		recallCommand(&cobra.Command{Use: "list", Short: "List the newest memories", Args: cobra.NoArgs}),
		recallCommand(&cobra.Command{Use: "search QUERY...", Short: "Search the memories", Args: cobra.MinimumNArgs(1)}),
		memoryAddCommand(), memoryShowCommand(), memoryForgetCommand())
}

func recallCommand(cmd *cobra.Command) *cobra.Command {
	var req messages.Recall
	cmd.Flags().StringArrayVar(&req.Tags, "tag", nil, "only memories with this tag; may be repeated")
	cmd.Flags().StringVar((*string)(&req.Since), "since", "", "only memories since an ISO time, or an age such as 2h or 7d")
	cmd.Flags().IntVar(&req.Limit, "limit", messages.DefaultRecallLimit, "the most memories to show")
	cmd.Flags().IntVar(&req.Offset, "offset", 0, "how many to skip")
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, args []string) (messages.Recalled, error) {
		req.Query = strings.Join(args, " ")
		return s.Recall(ctx, req)
	}, func(page messages.Recalled) error {
		err := printTable(page.Results, "No memories.", []string{"ID", "STORED", "BY", "NOTES", "CONTENT"}, func(m messages.Recollection) []string {
			return []string{strconv.FormatUint(m.ID, 10), localTime(m.CreatedAt), m.Author, strings.Join(memoryNotes(m), ", "), m.Content}
		})
		if err == nil && page.NoConfidentMatch && page.Count > 0 {
			err = say("None of these matches well.")
		}
		if err == nil && page.HasMore {
			err = say("There are more; add --offset %d.", req.Offset+page.Count)
		}
		return err
	})
}

func memoryNotes(m messages.Recollection) (notes []string) {
	if m.SupersededBy != 0 {
		notes = append(notes, fmt.Sprintf("superseded by %d", m.SupersededBy))
	} else if m.Pinned {
		notes = append(notes, "pinned")
	}
	if m.Scope != "" {
		notes = append(notes, m.Scope)
	}
	if m.Stale {
		notes = append(notes, "stale: "+strings.Join(m.StaleFiles, " "))
	}
	for _, tag := range m.Tags {
		notes = append(notes, "#"+tag)
	}
	return notes
}

func memoryAddCommand() *cobra.Command {
	var req messages.Remember
	cmd := &cobra.Command{
		Use:     "add TEXT...",
		Short:   "Store a memory; - reads it from standard input",
		Example: `  crewlatch memory add --supersedes 12 --file compose.yaml "The database is on port 5433"`,
		Args:    cobra.MinimumNArgs(1),
	}
	cmd.Flags().StringArrayVar(&req.Tags, "tag", nil, "a tag; may be repeated")
	cmd.Flags().StringVar(&req.Scope, "scope", messages.ScopeProject, "project, or global for all projects")
	cmd.Flags().BoolVar(&req.Pinned, "pinned", false, "tell every new conversation")
	paths := cmd.Flags().StringArray("file", nil, "a file whose change makes the memory stale; may be repeated")
	supersedes := cmd.Flags().UintSlice("supersedes", nil, "the ids of the memories that this one replaces")
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, args []string) (stored messages.Remembered, err error) {
		if req.Content, err = textArgument(args); err != nil {
			return stored, err
		}
		for _, id := range *supersedes {
			req.Supersedes = append(req.Supersedes, uint64(id))
		}
		for _, path := range *paths {
			if path, err = filepath.Abs(path); err != nil {
				return stored, err
			}
			req.Files = append(req.Files, path)
		}
		return s.Remember(ctx, req)
	}, func(stored messages.Remembered) error {
		err := say("Stored memory %d.", stored.ID)
		if err == nil && len(stored.Superseded) > 0 {
			err = say("It replaces %s.", strings.Trim(fmt.Sprint(stored.Superseded), "[]"))
		}
		for _, other := range stored.Similar {
			if err == nil {
				err = say("Memory %d is similar: %s", other.ID, other.Content)
			}
		}
		return err
	})
}

// textArgument joins the words of a text, or for - reads it from standard input.
func textArgument(words []string) (string, error) {
	if text := strings.Join(words, " "); text != "-" {
		return text, nil
	}
	text, err := readText(os.Stdin, messages.MaxLineBytes)
	return strings.TrimRight(strings.ReplaceAll(string(text), "\r\n", "\n"), "\n"), err
}

func memoryID(arg string) (uint64, error) {
	id, err := strconv.ParseUint(arg, 10, 64)
	if err != nil || id == 0 {
		return 0, messages.Errorf(messages.InvalidInput, "%q is not a memory's id; `crewlatch memory list` shows them", arg)
	}
	return id, nil
}

func memoryShowCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "show ID", Short: "Show a memory in full, with its history", Args: cobra.ExactArgs(1)}
	offset := cmd.Flags().Int("offset", 0, "how many entries of the history to skip")
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, args []string) (messages.Recalled, error) {
		id, err := memoryID(args[0])
		if err != nil {
			return messages.Recalled{}, err
		}
		return s.Recall(ctx, messages.Recall{ID: id, Limit: messages.MaxRecallLimit, Offset: *offset})
	}, func(page messages.Recalled) error {
		var entries []string
		for _, m := range page.Results {
			facts := append([]string{fmt.Sprintf("Memory %d", m.ID), "by " + m.Author, localTime(m.CreatedAt)}, memoryNotes(m)...)
			if len(m.Files) > 0 {
				facts = append(facts, "files: "+strings.Join(m.Files, " "))
			}
			entries = append(entries, oneLine(strings.Join(facts, ", "))+"\n  "+strings.ReplaceAll(printable(m.Content), "\n", "\n  "))
		}
		if page.HasMore {
			entries = append(entries, fmt.Sprintf("There are more; add --offset %d.", *offset+page.Count))
		}
		_, err := fmt.Println(strings.Join(entries, "\n\n"))
		return err
	})
}

func memoryForgetCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "forget ID", Short: "Delete a memory", Args: cobra.ExactArgs(1)}
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, args []string) (messages.Forgotten, error) {
		id, err := memoryID(args[0])
		if err != nil {
			return messages.Forgotten{}, err
		}
		return s.Forget(ctx, messages.Forget{ID: id})
	}, func(gone messages.Forgotten) error {
		if gone.Copy != 0 {
			return say("Forgot memory %d. Memory %d says the same, and remains.", gone.ID, gone.Copy)
		}
		return say("Forgot memory %d.", gone.ID)
	})
}
