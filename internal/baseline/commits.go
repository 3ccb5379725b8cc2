package baseline

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/crewlatch/crewlatch/internal/baseline/machine"
	"github.com/crewlatch/crewlatch/internal/git"
	"github.com/crewlatch/crewlatch/internal/snapshot"
	"github.com/crewlatch/crewlatch/messages"
)

const (
	// maxTips bounds the branches whose commits a turn remembers. The commits of the others are told by their dates.
	maxTips = 8
	// maxUpdates bounds the fetches and pushes that are read, and maxFetches the fetches of the target that are trusted.
	maxUpdates = 2000
	maxFetches = 20
)

func (w Work) repo() git.Repo { return git.Repo{Dir: w.Store.Top} }

// words returns what git prints, or nothing if it fails. Every caller trusts less then.
func (w Work) words(ctx context.Context, args ...string) []string {
	if !w.Store.InRepository() {
		return nil
	}
	out, err := w.repo().Run(ctx, args...)
	if err != nil {
		return nil
	}
	return strings.Fields(out)
}

func (w Work) word(ctx context.Context, args ...string) string {
	return append(w.words(ctx, args...), "")[0]
}

// commitsOf returns the commits that tip has, and none of others has.
func (w Work) commitsOf(ctx context.Context, tip string, others []string, options ...string) ([]string, error) {
	revisions := tip + "\n"
	for _, other := range others {
		if other != "" {
			revisions += "^" + other + "\n"
		}
	}
	var out strings.Builder
	err := w.repo().Stream(ctx, strings.NewReader(revisions), &out, slices.Concat([]string{"rev-list", "--ignore-missing"}, options, []string{"--stdin"})...)
	return strings.Fields(out.String()), err
}

// target is the branch that finished work goes to, as the repository has it now.
type target struct {
	name string
	// local is its commit, and merged the newest commit of it, here or on a remote, that a given one has. Either may be empty.
	local, merged string
	// remotes are its remote-tracking refs.
	remotes []string
}

func (w Work) targetOf(ctx context.Context, head string) (t target) {
	name := w.Target
	if name == "" && head != "" {
		name, _ = w.repo().DefaultBranch(ctx) // Without one nothing arrives from it.
	}
	if t.name = name; name == "" || head == "" {
		return t
	}
	var tips []string
	for pair := range slices.Chunk(w.words(ctx, "for-each-ref", "--format=%(objectname) %(refname)", git.BranchPrefix+name, "refs/remotes/*/"+name), 2) {
		if tips = append(tips, pair[0]); pair[1] == git.BranchPrefix+name {
			t.local = pair[0]
		} else {
			t.remotes = append(t.remotes, pair[1])
		}
	}
	if slices.Contains(tips, head) {
		t.merged = head
	} else if len(tips) > 0 {
		t.merged = w.word(ctx, append([]string{"merge-base", head}, tips...)...)
	}
	return t
}

// Position returns an event that says where the repository's branches are.
func (w Work) Position(ctx context.Context, head string) messages.BaselineEvent {
	t := w.targetOf(ctx, head)
	tips := w.words(ctx, "for-each-ref", "--sort=-committerdate", fmt.Sprintf("--count=%d", maxTips), "--format=%(objectname)", "refs/heads", "refs/remotes")
	return messages.BaselineEvent{Head: head, Merging: w.Store.Merging(), Target: t.local, Merged: t.merged, Tips: tips}
}

// madeIn returns the commits of head that are no older than a turn.
func (w Work) madeIn(ctx context.Context, head string, turn messages.AgentTurn, option string) ([]string, error) {
	return w.commitsOf(ctx, head, append([]string{turn.Head}, turn.Tips...), option, fmt.Sprintf("--max-age=%d", turn.Since.Unix()))
}

// Before returns the newest commit on head's own line that is older than a turn, or "".
func (w Work) Before(ctx context.Context, head string, turn messages.AgentTurn) (string, error) {
	made, err := w.madeIn(ctx, head, turn, "--first-parent")
	if err != nil || len(made) == 0 {
		return head, err
	}
	return w.word(ctx, "rev-parse", "--verify", "--quiet", made[len(made)-1]+"^"), ctx.Err()
}

// Arrival returns the files that trusted commits of the target have changed, of those that head has brought in. landed has
// the queue's landings. A file that another commit has changed too is taken as it was before any such commit.
// base is the baseline b as a tree.
func (w Work) Arrival(ctx context.Context, b messages.Baseline, base, head string, landed func() []messages.Landing) (messages.BaselineEvent, error) {
	e := messages.BaselineEvent{Kind: messages.EventArrived, From: b.Merged, Merged: b.Merged, Head: head, Merging: w.Store.Merging()}
	t := w.targetOf(ctx, head)
	if b.Merged == "" || t.merged == "" || t.merged == b.Merged {
		return e, ctx.Err()
	}
	// A rebase or an amend may have rewritten the commits that were dealt with.
	from := w.word(ctx, "merge-base", b.Merged, t.merged)
	if from == "" || from == t.merged {
		return e, ctx.Err()
	}
	history, err := w.repo().Run(ctx, "rev-list", "--reverse", "--topo-order", "--parents", t.merged, "^"+from)
	newer, newerErr := w.commitsOf(ctx, t.merged, []string{from, b.Target})
	if err = cmp.Or(err, newerErr); err != nil {
		return e, err
	}
	vouched := w.fetched(ctx, w.ownRemotes(ctx, t), from)
	for _, l := range landed() {
		// A landing on another branch was judged by that branch's settings, which anybody can commit.
		if l.Status == messages.LandingLanded && l.Target == t.name && l.Base != "" && strings.Contains(history, l.Commit) {
			commits, _ := w.commitsOf(ctx, l.Commit, []string{l.Base, from}) // Otherwise they are not trusted.
			vouched = append(vouched, commits...)
		}
	}
	isVouched, isNew := setOf(vouched), setOf(newer)
	// clean is the newest commit that has only trusted ones behind it.
	clean, tainted := from, map[string]bool{}
	var local, untrusted []string
	for line := range strings.Lines(history) {
		commit, parents := strings.Fields(line)[0], strings.Fields(line)[1:]
		if !isVouched[commit] && isNew[commit] {
			untrusted, tainted[commit] = append(untrusted, commit), true
		} else if !isVouched[commit] {
			local = append(local, commit)
		}
		if tainted[commit] = tainted[commit] || slices.ContainsFunc(parents, func(p string) bool { return tainted[p] }); !tainted[commit] {
			clean = commit
		}
	}
	byLocal, localErr := w.changedBy(ctx, local)
	byUntrusted, untrustedErr := w.changedBy(ctx, untrusted)
	all, allErr := w.Changes(ctx, from, t.merged)
	facts := slices.DeleteFunc(all.Facts(), func(f messages.FileFact) bool { return byUntrusted[f.Path] })
	if len(untrusted) > 0 {
		all, err = w.Changes(ctx, from, clean)
		facts = append(facts, slices.DeleteFunc(all.Facts(), func(f messages.FileFact) bool { return !byUntrusted[f.Path] })...)
	}
	facts, ownErr := w.withoutOwn(ctx, facts, from, t.merged, base)
	for i, f := range facts {
		newest, found := machine.Newest(b, f.Path)
		facts[i].Local, facts[i].Follows = byLocal[f.Path], found && (newest == f.New || newest.Blob != "" && w.hasHad(ctx, t.merged, f.Path, newest.Blob))
	}
	e.Merged = t.merged
	return Listing(e, facts, func(messages.FileFact) bool { return true }), cmp.Or(localErr, untrustedErr, allErr, ownErr, err)
}

// withoutOwn leaves out the guarded files of which the baseline has a version that the target has never had. The target's would drop its tests.
func (w Work) withoutOwn(ctx context.Context, facts []messages.FileFact, from, tip, base string) ([]messages.FileFact, error) {
	changes, err := w.Store.Diff(ctx, from, base)
	own := make(map[messages.GitPath]string, len(changes))
	for _, change := range changes {
		own[messages.GitPath(change.Path)] = change.New.Blob
	}
	return slices.DeleteFunc(facts, func(f messages.FileFact) bool {
		blob := own[f.Path]
		return f.Guarded && blob != "" && blob != f.New.Blob && !w.hasHad(ctx, tip, f.Path, blob)
	}), err
}

// hasHad reports whether a file has had a content in the history of tip.
func (w Work) hasHad(ctx context.Context, tip string, path messages.GitPath, blob string) bool {
	return w.word(ctx, "log", "--max-count=1", "--format=%H", "--find-object="+blob, tip, "--", ":(literal)"+string(path)) != ""
}

// ownRemotes returns the target's refs on the project's own remotes. Any other may be a stranger's fork, or an agent's scratch clone.
func (w Work) ownRemotes(ctx context.Context, t target) []string {
	own := []string{"origin", "upstream", w.Remote, w.word(ctx, "config", "--get", "branch."+t.name+".remote")}
	return slices.DeleteFunc(slices.Clone(t.remotes), func(ref string) bool {
		return !slices.ContainsFunc(own, func(remote string) bool { return ref == "refs/remotes/"+remote+"/"+t.name })
	})
}

func setOf(commits []string) map[string]bool {
	set := make(map[string]bool, len(commits))
	for _, commit := range commits {
		set[commit] = true
	}
	return set
}

// update is one move of a remote-tracking ref.
type update struct {
	commit, ref string
	at          int64
	pushed      bool
}

// fetched returns the commits after from that first came to the given refs by a fetch, and had not been pushed from here to any branch.
func (w Work) fetched(ctx context.Context, refs []string, from string) (commits []string) {
	if len(refs) == 0 {
		return nil
	}
	log, _ := w.repo().Run(ctx, "log", "--walk-reflogs", "--date=unix", "--format=%H %gD %gs", fmt.Sprintf("--max-count=%d", maxUpdates), "--remotes")
	var updates []update // newest first
	for line := range strings.Lines(log) {
		commit, rest, _ := strings.Cut(line, " ")
		ref, rest, _ := strings.Cut(rest, "@{")
		date, subject, _ := strings.Cut(rest, "} ")
		at, _ := strconv.ParseInt(date, 10, 64)
		if ref = "refs/remotes/" + strings.TrimPrefix(ref, "refs/remotes/"); !strings.HasSuffix(ref, "/HEAD") {
			updates = append(updates, update{commit, ref, at, strings.HasPrefix(subject, "update by push")})
		}
	}
	fetches := 0
	for i, u := range updates {
		if u.pushed || !slices.Contains(refs, u.ref) {
			continue
		}
		known := []string{from}
		for j, other := range updates { // Within one second only the order of one ref's updates is known.
			if other.pushed && (other.ref == u.ref && j > i || other.ref != u.ref && other.at <= u.at) {
				known = append(known, other.commit)
			}
		}
		brought, _ := w.commitsOf(ctx, u.commit, known) // Otherwise they are not trusted.
		if commits, fetches = append(commits, brought...), fetches+1; fetches == maxFetches || u.commit == from {
			break
		}
	}
	return commits
}

// changedBy returns the files that commits have changed. A merge has changed those in which it differs from all its parents.
func (w Work) changedBy(ctx context.Context, commits []string) (map[messages.GitPath]bool, error) {
	changed := map[messages.GitPath]bool{}
	if len(commits) == 0 {
		return changed, nil
	}
	var names strings.Builder
	err := w.repo().Stream(ctx, strings.NewReader(strings.Join(commits, "\n")+"\n"), &names,
		"diff-tree", "--stdin", "--root", "-r", "-z", "-c", "--no-renames", "--no-commit-id", "--name-only")
	for name := range strings.SplitSeq(names.String(), "\x00") {
		changed[messages.GitPath(name)] = true
	}
	return changed, err
}

// OnlyCheckedOut reports whether a turn's changes all come from checking out a commit that is older than the turn.
func (w Work) OnlyCheckedOut(ctx context.Context, turn messages.AgentTurn, now snapshot.State, changes []snapshot.Change) (bool, error) {
	if older, err := w.Before(ctx, now.Head, turn); err != nil || older != now.Head {
		return false, err
	}
	uncommitted, err := w.Store.Diff(ctx, now.Head, now.Tree)
	edited := pathsOf(uncommitted)
	return !slices.ContainsFunc(changes, func(c snapshot.Change) bool { return edited[c.Path] }), err
}
