package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/internal/datadir"
	"github.com/crewlatch/crewlatch/internal/place"
	"github.com/crewlatch/crewlatch/internal/snapshot"
	"github.com/crewlatch/crewlatch/messages"
)

type cleaned struct {
	FreedBytes int64 `json:"freed_bytes"`
	// Busy counts the places in which something runs.
	Busy  int                    `json:"busy"`
	Trees []messages.CleanedTree `json:"trees"`
}

func (c cleaned) show() (err error) {
	for _, tree := range c.Trees {
		if tree.Removed {
			err = errors.Join(err, say("Removed the work tree of %s.", tree.ID))
		} else {
			err = errors.Join(err, say("Kept the work tree of %s, since %s.", tree.ID, tree.Kept))
		}
	}
	if c.Busy > 0 {
		err = errors.Join(err, say("Kept %d place(s) in which a gate is running.", c.Busy))
	}
	return errors.Join(err, say("Freed %s in the data directory.", humanize.Bytes(uint64(c.FreedBytes))))
}

// diskUse returns the bytes that places and snapshots take in a data directory.
func diskUse(home string) (places, snapshots int64) {
	stores, _ := filepath.Glob(filepath.Join(snapshot.Stores(home), "*", "git"))
	return place.Usage(home), place.Size(stores...)
}

func (d *diagnosis) checkDiskUse() {
	if home, err := datadir.Find(""); err == nil {
		places, snapshots := diskUse(home)
		d.add("places", fmt.Sprintf("copies for gates take %s, and snapshots %s; `crewlatch clean` takes back what holds no work and no baseline",
			humanize.Bytes(uint64(places)), humanize.Bytes(uint64(snapshots))), nil, "")
	}
}

func cleanCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "clean", Short: "Take back the disk space that holds no work and no baseline", Args: cobra.NoArgs}
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, _ []string) (result cleaned, err error) {
		home, err := datadir.Find("")
		if err != nil {
			return result, err
		}
		places, snapshots := diskUse(home)
		trees, _ := s.CleanTasks(ctx) // Outside a project with [land] there are none.
		result.Trees = append([]messages.CleanedTree{}, trees.Trees...)
		result.Busy, err = place.Clean(home)
		snapshot.Clean(home)
		placesNow, snapshotsNow := diskUse(home)
		result.FreedBytes = max(places+snapshots-placesNow-snapshotsNow, 0)
		return result, err
	}, cleaned.show)
}
