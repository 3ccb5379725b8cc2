package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/messages"
)

// parseEntityField reads NAME:TYPE[:filterable][:searchable].
func parseEntityField(text string) (messages.EntityField, error) {
	words := strings.Split(text, ":")
	wrong := usageError{fmt.Errorf("a field is written NAME:TYPE[:filterable][:searchable], not %q", text)}
	if len(words) < 2 {
		return messages.EntityField{}, wrong
	}
	f := messages.EntityField{Name: words[0], Type: messages.FieldType(words[1])}
	for _, word := range words[2:] {
		switch word {
		case "filterable":
			f.Filterable = true
		case "searchable":
			f.Searchable = true
		default:
			return f, wrong
		}
	}
	return f, nil
}

// spellEntityFields writes fields as `entity declare` takes them.
func spellEntityFields(fields []messages.EntityField) string {
	words := make([]string, len(fields))
	for i, f := range fields {
		if words[i] = f.Name + ":" + string(f.Type); f.Filterable {
			words[i] += ":filterable"
		}
		if f.Searchable {
			words[i] += ":searchable"
		}
	}
	return strings.Join(words, " ")
}

func entityListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the entities", Args: cobra.NoArgs}
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, _ []string) (messages.EntityList, error) {
		return s.Entities(ctx)
	}, func(list messages.EntityList) error {
		return printTable(list.Entities, "No entities. `crewlatch entity import NAME FILE` makes one.", []string{"NAME", "RECORDS", "FIELDS"},
			func(e messages.EntityInfo) []string {
				return []string{e.Name, strconv.Itoa(*e.Records), spellEntityFields(e.Fields)}
			})
	})
}

func entityDeclareCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "declare NAME FIELD:TYPE[:filterable][:searchable]...",
		Short:   "Declare an entity, or change it and keep its records",
		Long:    "Declare an entity, or change it and keep its records.\nThe types are string, integer, float, boolean and datetime.",
		Example: "  crewlatch entity declare ticket title:string:searchable status:string:filterable due:datetime",
		Args:    cobra.MinimumNArgs(2),
	}
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, args []string) (info messages.EntityInfo, err error) {
		req := messages.EntityDeclare{Name: args[0], Fields: make([]messages.EntityField, len(args)-1)}
		for i, text := range args[1:] {
			if req.Fields[i], err = parseEntityField(text); err != nil {
				return info, err
			}
		}
		return s.EntityDeclare(ctx, req)
	}, func(e messages.EntityInfo) error {
		if len(e.Tools) == 0 {
			return say("%s is declared. It has no tools of its own until a field is filterable or searchable.", e.Name)
		}
		return say("%s is declared. Its tools: %s", e.Name, strings.Join(e.Tools, ", "))
	})
}

func entityDropCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "drop NAME", Short: "Delete an entity with its records", Args: cobra.ExactArgs(1)}
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, args []string) (messages.EntityInfo, error) {
		return s.EntityDrop(ctx, args[0])
	}, func(e messages.EntityInfo) error {
		return say("%s is dropped. Records deleted: %d.", e.Name, *e.Records)
	})
}
