package load

import (
	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

// landWaitS is how long one call waits for a landing, in seconds.
const landWaitS = 5.0

// landBranches lands a branch, or two from one commit that cannot both land.
func (l worker) landBranches() {
	token := l.crew.token()
	file := func(kind string) rig.Files { return rig.Files{"work/" + token + "." + kind: token + "." + kind + "\n"} }
	leak := "work/" + token + "." + changeLeak
	choices := [][]rig.Files{
		{file(changeGood)}, {file(changeGood)}, {file(changeBad)}, {file(changeLeft), file(changeRight)},
		{{sharedFile: token + ".ours\n"}, {sharedFile: token + ".theirs\n"}},
		{{leak: secretStart + token + "\n"}},
	}
	if !l.crew.opts.Pulls { // On a remote it would land, and the checkout could never follow again.
		choices = append(choices, []rig.Files{{userFiles[l.IntN(len(userFiles))]: token + "\n"}}) // The user's edit is in its way.
	}
	var branches []string
	for _, files := range choices[l.IntN(len(choices))] {
		branch, done := l.crew.token(), l.crew.needRoom()
		must(l.crew.world.BareBranch(branch, files))
		if done(); files[leak] != "" {
			l.crew.mark(MarkSecret, token)
		}
		branches = append(branches, branch)
	}
	for _, branch := range branches[1:] {
		l.land(branch, 0)
	}
	for _, branch := range branches {
		for range maxAttempts {
			// Asking again for one that has landed must change nothing.
			landing, made := l.land(branch, landWaitS)
			if made.Outcome != Unknown && !landing.Status.Running() && (landing.Status != messages.LandingLanded || l.oneIn(2)) {
				break
			}
		}
		done := l.crew.needRoom()
		_, err := l.crew.world.Git(l.crew.world.Dir, "-c", "core.packedRefsTimeout=10000", "update-ref", "-d", "refs/heads/"+branch)
		done()
		must(err)
	}
}

func (s *Seat) land(branch string, waitS float64) (messages.Landing, Call) {
	landing, made := ask[messages.Landing](s, "land", messages.Land{Branch: branch, WaitS: &waitS})
	if made.Outcome == OK {
		s.crew.record(func(h *History) { h.Lands = append(h.Lands, LandCall{made, landing.Brief()}) })
	}
	return landing, made
}
