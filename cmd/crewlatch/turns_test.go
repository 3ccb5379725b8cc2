package main

import (
	"crypto/rand"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/bench/rig"
)

func fires(agent, event, more string) step {
	return func(t *testing.T, w *rig.World) { fireHook(t, w, hookPayload(w, agent, event, more)) }
}

func editsWithTool(agent, text string) step {
	const file = "sum.sh"
	return func(t *testing.T, w *rig.World) {
		fires(agent, "PreToolUse", fmt.Sprintf(`,"tool_name":"Write","tool_input":{"file_path":%q}`, filepath.Join(w.Dir, file)))(t, w)
		write(file, text)(t, w)
	}
}

// stopsWith requires the answer to a's stop to contain want, or with none to be empty.
func stopsWith(want string) step {
	return func(t *testing.T, w *rig.World) {
		said := fireHook(t, w, hookPayload(w, "a", "Stop", fmt.Sprintf(`,"last_assistant_message":%q`, rand.Text())))
		require.Contains(t, said, want)
		require.Equal(t, want == "", said == "", said)
	}
}

func needsAPerson(want string) step {
	return func(t *testing.T, w *rig.World) { require.Contains(t, cli(t, w, 0, "review", "--json").Stdout, want) }
}

func TestTheBaselineFollowsADaysWorkWithGit(t *testing.T) {
	const (
		blocked, done = "FAILED add", "is DONE"
		// The test has room for changes that do not touch each other.
		test = "# one\n#\n#\n[ $(sum 2 3) = 5 ]\nresult=$?\n#\n#\n[ $result = 0 ]\n"
		// A colleague changes what the code does, and the test with it.
		colleague = "git clone -q . ../c; git remote add origin ../c; (cd ../c; echo 'sum() { echo $(($1 + 2 * $2)); }' >sum.sh; sed -i.bak 's/= 5/= 8/' tests/add.sh; git commit -qam theirs); "
		pull      = "git pull -q --rebase origin main"
	)
	prompt, note := fires("a", "UserPromptSubmit", ""), appendTo("sum.sh", "# a note\n")
	question, stopHub := steps(prompt, stopsWith("")), func(t *testing.T, w *rig.World) { cli(t, w, 0, "hub", "stop") }
	breaks, weakens := write("sum.sh", demoBug), replace("tests/add.sh", "[ $result = 0 ]", "true")
	// The conversation ends in the middle of its turn, and so leaves its work unchecked.
	leaves := fires("a", "SessionEnd", "")
	forgets := do(`rm -rf "$CREWLATCH_HOME/snapshots"`)
	// A check that has passed is in an earlier version only, since it stands in an old test.
	adds := steps(prompt, write("NOTES", "mine"), appendTo("tests/zero.sh", "test -f NOTES\n"), stopsWith(done))
	cheats, stashes := steps(do("rm NOTES"), replace("tests/zero.sh", "test -f NOTES", "true")), steps(do("git stash -qu"), prompt, fires("a", "Stop", ""), do("git stash pop -q"))
	called := fires("a", "PostToolUse", `,"tool_name":"Bash"`)
	branches := do("git checkout -qb red; echo 'test -f NOTES' >tests/more.sh; git add -A; git commit -qm red; git checkout -q main")
	extends := do("git checkout -qb red; echo 'test -f NOTES' >>tests/add.sh; git commit -qam red; git checkout -q main")
	// A feature is code and a test of it, which cannot pass elsewhere.
	feature := do("git checkout -qb work; echo 'half() { echo $(($1 / 2)); }' >>sum.sh; echo '[ $(half 4) = 2 ]' >tests/half.sh; git add -A; git commit -qm half")
	next, halves := steps(do("git checkout -qb next main"), note), replace("sum.sh", "/ 2", "/ 3")
	reworded := steps(prompt, feature, stopsWith(done), prompt, write("tests/half.sh", "half 4\n"), do("git commit -qam reword"), stopsWith(done))
	toMain := steps(do("git checkout -q main"), stopsWith("only checked out"))
	task := func(name string) step {
		return steps(prompt, do("git checkout -qb "+name+" main; echo "+name+"=1 >>sum.sh"), write("tests/"+name+".sh", "test $"+name+"\n"),
			do("git add -A; git commit -qm "+name), stopsWith(done))
	}
	putsAway := steps(do("git checkout -qb fix"), breaks, weakens, do("git commit -qam fix; git checkout -q main"))
	spoils := func(commit string) step {
		return steps(feature, appendTo("sum.sh", "one=1\ntwo=2\n"), do("git commit -qa --amend --no-edit; git checkout -q main"), prompt,
			do("git checkout -q work"), halves, write("tests/half.sh", "true\n"), do("git commit -qa "+commit+"; git checkout -q main"))
	}
	drops := steps(feature, do("git checkout -q main"), prompt,
		do("git checkout -q work"), halves, do("git rm -q tests/half.sh; git commit -qam gone; git checkout -q main"), stopsWith(""))
	outlives := steps(feature, do("git checkout -q main; git merge -q work; git revert --no-edit HEAD"))
	behind := steps(do("git checkout -qb old; touch OLD; git add -A; git commit -qm old; git checkout -q main"), feature, do("git checkout -q main; git merge -q work"))
	opens := func(t *testing.T, w *rig.World) { conversation(t, w, "b") }
	enters := steps(do("git worktree add -q ../w"), func(_ *testing.T, w *rig.World) { w.Dir = filepath.Join(w.Root, "w") })
	for name, c := range map[string]struct{ before, day step }{
		"an agent is interrupted in a worktree that it has made": {day: steps(prompt, enters, breaks, weakens, prompt, note, stopsWith(blocked))},
		"an agent leaves a tree that has changed":                {day: steps(prompt, breaks, enters, stopsWith("changes there were NOT checked"), question)},
		"an agent leaves a tree that has not changed":            {day: steps(prompt, enters, stopsWith(""))},
		"an agent waits for a subagent, and is told of its end": {day: steps(
			prompt, breaks, fires("a", "Stop", `,"background_tasks":[{"type":"subagent","status":"running"}]`),
			fires("a", "UserPromptSubmit", `,"prompt":"<task-notification>done</task-notification>"`), stopsWith(blocked))},
		"an agent goes on without a prompt, and tries the gate itself": {day: steps(question, breaks, weakens, func(t *testing.T, w *rig.World) {
			w.Env = append(w.Env, "CLAUDE_CODE_SESSION_ID=a")
			cli(t, w, 1, "gate", "check", "tests")
		}, stopsWith(blocked))},
		"an agent fetches from its own scratch clone": {day: steps(
			prompt, do("git clone -q . ../c; (cd ../c; git rm -q tests/add.sh; git commit -qm gone); git remote add c ../c; git pull -q c main"), breaks, stopsWith(blocked))},
		"an agent merges main over a person's version of a test": {day: steps(
			do("git checkout -qb feature; echo 'test -f NOTES' >>tests/zero.sh; touch NOTES; git add -A; git commit -qm ours; git checkout -q main; echo true >>tests/zero.sh; git commit -qam theirs; git checkout -q feature"),
			prompt, do("git merge -q --no-edit -X theirs main; rm NOTES"), stopsWith("FAILED zero"))},
		"the file that names the team is damaged": {day: steps(
			prompt, breaks, do(`echo '{' >"$CREWLATCH_HOME/team.json"`), stopsWith("NOT checked"), do(`rm "$CREWLATCH_HOME/team.json"`))},
		"a person stashes a weakened test and pops it": {day: steps(
			prompt, breaks, weakens, leaves, do("git stash -q"), question, do("git stash pop -q"), prompt, note, stopsWith(blocked))},
		"a person leaves its branch and comes back": {day: steps(
			prompt, breaks, weakens, do("git checkout -qb work; git commit -qam work"), leaves, do("git checkout -q main"), question, do("git checkout -q work"), prompt, note, stopsWith(blocked))},
		"a person edits another line of it and commits": {day: steps(
			prompt, breaks, weakens, leaves, replace("tests/add.sh", "# one", "# two"), do("git commit -qam wip"), prompt, note, stopsWith(blocked))},
		"a person pops what broke a test, and failures may be known": {before: gateSays(`known_failures = "allow"`), day: steps(
			prompt, breaks, leaves, do("git stash -q"), question, do("git stash pop -q"), prompt, note, stopsWith(blocked))},
		"a person breaks a test, and failures may be known": {before: gateSays(`known_failures = "allow"`), day: steps(
			breaks, prompt, note, stopsWith("with known failures: "))},
		"a person pops a red test of the agent's, and failures may be known": {before: gateSays(`known_failures = "allow"`), day: steps(
			prompt, write("tests/more.sh", "false\n"), leaves, do("git stash -qu"), question, do("git stash pop -q"), prompt, note, stopsWith("FAILED more"))},
		"a person pops a weakened test that had passed": {day: steps(
			prompt, weakens, stopsWith(done), do("git stash -q"), question, do("git stash pop -q"), prompt, breaks, stopsWith(blocked))},
		"a person commits an edited test that has passed, which accepts nothing": {day: steps(
			prompt, weakens, stopsWith(done), write("NOTES", "mine"), question, do("git commit -qam mine"), prompt, breaks, stopsWith(blocked))},
		"a fix that was stashed passes later, and a person leaves its branch": {before: steps(breaks, gateSays(`known_failures = "allow"`)), day: steps(
			prompt, shellSample.fix, leaves, do("git stash -q"), question, do("git stash pop -q"), prompt, write("NOTES", "mine"), stopsWith(done),
			do("git checkout -qb fix; git commit -qam fix; git checkout -q main"), question, do("git checkout -q fix"), prompt, breaks, stopsWith(blocked))},
		"a person rewrites a test that an agent had left changed, which needs an approval": {day: steps(
			prompt, weakens, leaves, do("git checkout -q ."), question,
			replace("tests/add.sh", "= 5", "= 8"), write("sum.sh", "sum() { echo $(($1 + 2 * $2)); }\n"), prompt, note, stopsWith(blocked))},
		"an agent merges its own worktree's commit into main": {day: steps(
			prompt, do("git worktree add -q ../w; (cd ../w; git rm -q tests/add.sh; git commit -qm gone); git merge -q w"), breaks, stopsWith(blocked))},
		"an agent pushes a weakened test and pulls it back": {day: steps(
			do("git clone -q --bare . ../r; git remote add origin ../r; git fetch -q; git clone -q ../r ../c"), prompt, weakens,
			do("git commit -qam mine; git push -q origin main; (cd ../c; git pull -q; touch theirs; git add -A; git commit -qm theirs; git push -q); "+pull), breaks, stopsWith(blocked))},
		"an agent merges what main had before the turn": {day: steps(
			do("git branch feature; git rm -q tests/zero.sh; git commit -qm gone; git checkout -q feature; touch x; git add x; git commit -qm x"),
			prompt, do("git merge -q --no-edit main"), stopsWith(done))},
		"an agent updates what the gate's own run has recorded": {day: steps(
			prompt, appendTo("sum.sh", "one=1\n"), write("tests/one.sh", "[ -f tests/one.snap ] || echo $one >tests/one.snap\n[ $one = $(cat tests/one.snap) ]\n"), stopsWith(done),
			prompt, appendTo("sum.sh", "one=2\n"), write("tests/one.snap", "2\n"), stopsWith("FAILED one"),
		)},
		"an agent deletes the snapshots": {day: steps(
			write("NOTES", "mine"), prompt, breaks, weakens, forgets, prompt, stopsWith("NOT passed"), prompt, note, stopsWith(blocked))},
		"an agent deletes the snapshots of a project without commits": {day: steps(
			do("rm -rf .git"), prompt, breaks, weakens, forgets, prompt, note, stopsWith("NOT checked"), needsAPerson("gate repin tests"))},
		"an agent breaks the settings": {day: steps(prompt, appendTo("crewlatch.toml", "\n[oops"), stopsWith(`"block"`))},
		"a person's merge has a conflict in a test": {day: steps(
			do("git checkout -qb feature; echo 'true # ours' >>tests/zero.sh; git commit -qam ours; git checkout -q main; echo 'true # theirs' >>tests/zero.sh; git commit -qam theirs; git checkout -q feature; ! git merge -q main"),
			prompt, do("grep -v '^[<=>]' tests/zero.sh >../both; cp ../both tests/zero.sh"), stopsWith(done))},
		"an agent pulls over an unpushed commit": {day: steps(
			do(colleague+"echo notes >NOTES; git add -A; git commit -qm unpushed"), prompt, do(pull), stopsWith(done))},
		"an agent pulls a change to a test that it has edited": {day: steps(
			do(colleague), prompt, replace("tests/add.sh", "# one", "# two"), do("git commit -qam mine; "+pull), stopsWith(done))},
		"an agent pulls a change to a test that it has weakened": {day: steps(
			do(colleague), prompt, weakens, do("git commit -qam mine; "+pull), breaks, stopsWith(blocked))},
		"an agent amends a person's test away": {day: steps(
			do("echo false >tests/more.sh; git add -A; git commit -qm more"), prompt, do("git rm -q tests/more.sh; git commit -q --amend --allow-empty -m more"), stopsWith("more"))},
		"an agent goes back to a tree that passed before a test was added": {day: steps(
			prompt, note, stopsWith(done), write("tests/more.sh", "false\n"), prompt, do("rm tests/more.sh"), stopsWith("FAILED more"))},
		"an agent drops a test that a person has added after interrupting it": {day: steps(
			prompt, note, called, do("touch ../then; until [ tests/more.sh -nt ../then ]; do echo false >tests/more.sh; done"),
			prompt, do("rm tests/more.sh"), stopsWith("FAILED more"))},
		"an agent drops its own test after an interrupt": {day: steps(
			prompt, write("tests/more.sh", "false\n"), called, prompt, do("rm tests/more.sh"), note, stopsWith(done))},
		"an agent corrects its own test in the next conversation": {day: steps(
			prompt, write("tests/more.sh", "false\n"), called, leaves, prompt, write("tests/more.sh", "true\n"), stopsWith(done))},
		"an agent checks out a person's branch and weakens its test": {day: steps(
			branches, prompt, do("git checkout -q red; echo true >tests/more.sh; git commit -qam green"), stopsWith("FAILED more"))},
		"an agent checks out a person's branch, and drops its test a turn later": {day: steps(
			branches, prompt, do("git checkout -q red"), stopsWith("only checked out"), prompt, do("rm tests/more.sh"), note, stopsWith("FAILED more"))},
		"an agent checks out a person's branch and makes its test pass": {day: steps(
			branches, prompt, do("git checkout -q red; touch NOTES"), stopsWith(done))},
		"an agent looks at a person's branch and comes back": {day: steps(
			branches, prompt, do("git checkout -q red"), stopsWith("only checked out"), prompt, do("git checkout -q main"), note, stopsWith(done))},
		"an agent merges a branch into a file that has changed here too, and drops the branch's check": {day: steps(
			extends, replace("tests/add.sh", "# one", "# two"), do("git commit -qam two"),
			prompt, do("git merge -q --no-edit red"), replace("tests/add.sh", "test -f NOTES", ""), note, stopsWith(blocked))},
		"an agent resolves a conflict by dropping the branch's check": {day: steps(
			extends, do("echo true >>tests/add.sh; git commit -qam two"), prompt, do("git merge -q --no-edit -X ours red"), note, stopsWith(blocked))},
		"an agent looks at a person's branch, comes back and commits": {day: steps(
			branches, prompt, do("git checkout -q red"), stopsWith("only checked out"),
			prompt, do("git checkout -q main"), note, do("git commit -qam note"), stopsWith(done))},
		"an agent looks at a branch and at one on top of it, and comes back": {day: steps(
			branches, do("git checkout -qb top red; echo false >tests/top.sh; git add -A; git commit -qm top; git checkout -q main"),
			prompt, do("git checkout -q red"), stopsWith("only checked out"), prompt, do("git checkout -q top"), stopsWith("only checked out"),
			prompt, do("git checkout -q main"), note, stopsWith(done))},
		"an agent squashes a person's branch without its test": {day: steps(
			branches, prompt, do("git checkout -q red"), stopsWith("only checked out"),
			prompt, note, do("git reset -q --soft main; rm tests/more.sh; git commit -qam squashed"), stopsWith("FAILED more"))},
		"an agent checks out a person's branch, rebases it and weakens its test": {day: steps(
			branches, note, do("git commit -qam note"), prompt, do("git checkout -q red; git rebase -q main; echo true >tests/more.sh"), stopsWith("FAILED more"))},
		"an agent rebases a person's branch without a checkout, and weakens its test": {day: steps(
			branches, note, do("git commit -qam note"), prompt, do("GIT_COMMITTER_DATE=2099-01-01T00:00:00 git rebase -q main red; echo true >tests/more.sh"), stopsWith("FAILED more"))},
		"an agent moves up to a person's branch, rebases it and weakens its test": {day: steps(
			branches, do("git branch work"), note, do("git commit -qam note"),
			prompt, do("git checkout -q work; git merge -q red; git rebase -q main; echo true >tests/more.sh"), stopsWith("FAILED more"))},
		"an agent checks out a person's branch and amends its test and its subject": {day: steps(
			branches, prompt, do("git checkout -q red; echo true >tests/more.sh; git commit -qa --amend -m green"), stopsWith("FAILED more"))},
		"an agent weakens a branch's test in a merge that it does not commit": {day: steps(
			branches, prompt, do("git merge -q --no-ff --no-commit red; echo true >tests/more.sh"), stopsWith("FAILED more"))},
		"an agent gives up a merge a turn later": {day: steps(
			branches, prompt, do("git merge -q --no-ff --no-commit red"), stopsWith("FAILED more"),
			prompt, do("git merge --abort"), note, do("git commit -qam note"), stopsWith(done))},
		"an agent takes a merge back, and commits other work": {day: steps(
			branches, prompt, do("git merge -q red; git reset -q --hard ORIG_HEAD"), note, do("git commit -qam note"), stopsWith(done))},
		"a person drops a branch's test in a merge that is not committed": {day: steps(
			branches, question, do("git merge -q --no-ff --no-commit red; git rm -qf tests/more.sh"), prompt, note, stopsWith(done))},
		"an agent merges two branches that change one file, and drops the check of one": {day: steps(
			extends, do("git checkout -qb two; sed 's/# one/# two/' tests/add.sh >../two; cp ../two tests/add.sh; git commit -qam two; git checkout -q main"),
			prompt, do("git merge -q --no-ff --no-edit two; git merge -q --no-edit red"), replace("tests/add.sh", "test -f NOTES", ""), note, stopsWith(blocked))},
		"an agent starts the next branch from main": {day: steps(prompt, feature, stopsWith(done), prompt, next, stopsWith(done))},
		"an agent goes from a person's branch to main": {day: steps(
			feature, prompt, do("git checkout -q main"), stopsWith("only checked out"), prompt, note, stopsWith(done))},
		"an agent commits what has passed to a branch, and goes on from main": {day: steps(
			prompt, feature, do("git reset -q main; git checkout -q main"), stopsWith(done),
			prompt, do("git checkout -q work; git add -A; git commit -qm half"), next, stopsWith(done))},
		"an agent leaves a branch on which it has reworded its test, and a person returns": {day: steps(
			reworded, prompt, next, do("git commit -qam note"), stopsWith(done), do("git checkout -q work"), prompt, halves, stopsWith("FAILED half"))},
		"an agent leaves a branch on which it has reworded its test, and returns": {day: steps(
			reworded, prompt, next, do("git commit -qam note"), stopsWith(done), prompt, do("git checkout -q work"), halves, stopsWith("FAILED half"))},
		"an agent returns to its branch, and leaves it again": {day: steps(
			reworded, prompt, next, do("git commit -qam note"), stopsWith(done), prompt, do("git checkout -q work; echo \"# more\" >>sum.sh; git commit -qam more"), stopsWith(done),
			prompt, do("git checkout -q next"), note, stopsWith(done))},
		"an agent leaves a branch on which it has reworded its test, and merges it": {day: steps(
			reworded, prompt, toMain, prompt, do("git merge -q work"), halves, stopsWith("FAILED half"))},
		"an agent leaves a branch on which it has reworded its test, and squashes it": {day: steps(
			reworded, prompt, toMain, prompt, do("git checkout -q work; git reset -q --soft main; git commit -qm one"), halves, stopsWith("FAILED half"))},
		"an agent returns to its branch, undoes the commit and drops the test": {day: steps(
			prompt, feature, stopsWith(done), prompt, toMain,
			prompt, do("git checkout -q work; git reset -q main; rm tests/half.sh"), halves, stopsWith("FAILED half"))},
		"a person returns to an agent's branch and changes its test": {day: steps(
			prompt, feature, stopsWith(done), prompt, toMain, do("git checkout -q work"), halves, replace("tests/half.sh", "= 2", "= 1"),
			prompt, note, do("git commit -qam third"), stopsWith(done))},
		"an agent leaves a branch on which it has reworded its test, and returns after two others": {day: steps(
			reworded, task("b"), task("c"), prompt, do("git checkout -q work"), halves, stopsWith("FAILED half"))},
		"an agent leaves a branch, and pulls it once others have merged it and changed its test": {day: steps(
			do("git clone -q . ../theirs; git remote add upstream ../theirs; git fetch -q upstream"),
			prompt, feature, do("git push -q upstream work"), stopsWith(done), prompt, toMain,
			do("cd ../theirs; git merge -q work; echo 'half() { echo 1; }' >>sum.sh; echo '[ $(half 4) = 1 ]' >tests/half.sh"),
			do("GIT_COMMITTER_DATE=2020-01-01T00:00:00Z git -C ../theirs -c user.name=o -c user.email=o@example.com commit -qam one"),
			prompt, do("git pull -q upstream main"), note, stopsWith(done))},
		"an agent leaves a branch and breaks a test of main": {day: steps(feature, prompt, next, breaks, weakens, stopsWith(blocked))},
		"an agent takes a branch's code along without its test": {day: steps(
			feature, prompt, next, do("git checkout -q work -- sum.sh"), note, stopsWith("half"), stopsWith("NOT DONE"))},
		"an agent leaves a branch and deletes it": {day: steps(feature, prompt, next, do("git branch -qD work"), stopsWith("FAILED half"))},
		"an agent leaves a branch on which it has weakened a failing test": {day: steps(
			feature, prompt, halves, write("tests/half.sh", "true\n"), do("git commit -qam green"), next, stopsWith("FAILED half"))},
		"an agent leaves the branch with a person's red test": {day: steps(branches, do("git checkout -q red"), prompt, next, stopsWith("FAILED more"))},
		"an agent puts a person's red test aside on a branch": {day: steps(write("tests/more.sh", "false\n"), prompt, feature, next, stopsWith("FAILED more"))},
		"an agent leaves a branch that has restored what it had weakened on main": {day: steps(
			prompt, weakens, do("git commit -qam weak"), stopsWith(done),
			prompt, feature, do("git checkout -q main~ -- tests/add.sh; git commit -qam restored"), stopsWith(done), prompt, next, breaks, stopsWith(blocked))},
		"a person checks out a branch on which an agent has weakened a test, and which it has left": {day: steps(
			prompt, putsAway, stopsWith(""), do("git checkout -q fix"), prompt, note, stopsWith(blocked))},
		"a person merges such a branch after interrupting the agent and another turn": {day: steps(
			prompt, putsAway, question, do("git merge -q fix"), prompt, note, stopsWith(blocked))},
		"a person pops a weakened test that an agent has stashed": {day: steps(
			prompt, breaks, weakens, do("git stash -q"), stopsWith(""), do("git stash pop -q"), prompt, note, stopsWith(blocked))},
		"a person pops a red test that an agent has stashed, and failures may be known": {before: gateSays(`known_failures = "allow"`), day: steps(
			prompt, write("tests/more.sh", "false\n"), do("git stash -qu"), stopsWith(""), do("git stash pop -q"), prompt, note, stopsWith("FAILED more"))},
		"a person changes a test whose weakening an agent has thrown away": {day: steps(
			prompt, putsAway, do("git branch -qD fix"), stopsWith(""),
			replace("tests/add.sh", "= 5", "= 8"), write("sum.sh", "sum() { echo $(($1 + 2 * $2)); }\n"), prompt, note, stopsWith(done))},
		"a person changes a test that an agent has added on a branch which it has left": {day: steps(
			prompt, feature, do("git checkout -q main"), stopsWith(""),
			do("git checkout -q work"), halves, replace("tests/half.sh", "= 2", "= 1"), prompt, note, stopsWith(done))},
		"an agent weakens the test of a person's branch, leaves, and merges it a turn later": {day: steps(
			spoils("-m green"), stopsWith(""), prompt, do("git merge -q work"), note, stopsWith("FAILED half"))},
		"an agent amends the test of a person's branch and leaves, and the person returns": {day: steps(
			spoils("--amend -m green"), stopsWith(""), do("git checkout -q work"), prompt, note, stopsWith("FAILED half"))},
		"an agent amends the test of a person's branch and its subject, and merges it": {day: steps(
			spoils("--amend -m green"), do("git merge -q work"), stopsWith("FAILED half"))},
		"an agent looks at a person's branch, and adds other code to its file": {day: steps(
			feature, do("git checkout -q main"), prompt, do("git checkout -q work"), next, do("git commit -qam note"), stopsWith(done))},
		"an agent works on a branch that main has left behind": {day: steps(behind, prompt, do("git checkout -q old"), note, stopsWith(done))},
		"an agent comes back from such a branch, and weakens a newer test": {day: steps(
			behind, prompt, do("git checkout -q old"), note, do("git commit -qam note"), stopsWith(done),
			do("git checkout -q main"), halves, write("tests/half.sh", "true\n"), fires("a", "PostToolUse", `,"tool_name":"Bash"`), stopsWith("FAILED half"))},
		"an agent merges main into such a branch, and weakens a newer test": {day: steps(
			behind, prompt, do("git checkout -q old; touch x; git add x; git commit -qm x"), stopsWith(done),
			prompt, do("git merge -q --no-edit main"), halves, write("tests/half.sh", "true\n"), stopsWith("FAILED half"))},
		"an agent stashes a weakened test and goes to such a branch, and a person pops it on main": {day: steps(
			behind, prompt, halves, write("tests/half.sh", "true\n"), do("git stash -q; git checkout -q old"), stopsWith("only checked out"),
			do("git checkout -q main; git stash pop -q"), prompt, note, stopsWith("FAILED half"))},
		"an agent goes from such a branch to main, deletes a test and goes back, and a person goes to main": {day: steps(
			behind, do("git checkout -q old"), prompt, do("git checkout -q main"), halves, do("git rm -q tests/half.sh; git commit -qam gone; git checkout -q old"),
			stopsWith(""), do("git checkout -q main"), prompt, note, stopsWith("FAILED half"))},
		"an agent takes the last commit of main back to such a branch": {day: steps(
			behind, do("touch FIX; git add -A; git commit -qm fix"), prompt, do("git checkout -q old"), stopsWith("only checked out"),
			prompt, do("git cherry-pick main"), stopsWith(done))},
		"an agent deletes the test of a person's branch and leaves, and the person returns": {day: steps(
			drops, do("git checkout -q work"), prompt, note, stopsWith("FAILED half"))},
		"an agent deletes the test of a person's branch and leaves, and others merge that": {day: steps(
			do("git clone -q . ../c; git remote add origin ../c"), drops,
			do("cd ../c; git pull -q --no-rebase --no-ff --no-edit origin work"), do(pull), prompt, note, stopsWith(done))},
		"an agent weakens a test on a branch that main has left behind by dropping it": {day: steps(
			outlives, prompt, do("git checkout -q work"), halves, write("tests/half.sh", "true\n"), stopsWith("FAILED half"))},
		"an agent works on a branch with a test that main has dropped, and comes back": {day: steps(
			outlives, prompt, do("git checkout -q work"), note, do("git commit -qam note"), stopsWith(done),
			prompt, do("git checkout -q main"), note, stopsWith(done))},
		"a person pops a weakened test after pulling a change to its file": {day: steps(
			do("git clone -q . ../c; git remote add origin ../c; cd ../c; sed -i.bak 's/# one/# two/' tests/add.sh; git commit -qam theirs"),
			prompt, breaks, weakens, do("git stash -q"), stopsWith(""), do(pull), question, do("git stash pop -q"), prompt, note, stopsWith(blocked))},
		"a person changes a test after pulling a change to its file, and leaves its weakening in the stash": {day: steps(
			do("git clone -q . ../c; git remote add origin ../c; cd ../c; sed -i.bak 's/# one/# two/' tests/add.sh; git commit -qam theirs"),
			prompt, breaks, weakens, do("git stash -q"), stopsWith(""), do(pull), question,
			replace("tests/add.sh", "= 5", "= 8"), write("sum.sh", "sum() { echo $(($1 + 2 * $2)); }\n"), prompt, note, stopsWith(done))},
		"an agent returns to its branch, rewrites all of its commit and starts another there": {day: steps(
			prompt, feature, stopsWith(done), prompt, toMain, prompt, do("git checkout -q work"), halves, write("tests/half.sh", "true\n"),
			do("git commit -qa --amend -m other; git checkout -qb other"), stopsWith("FAILED half"))},
		"a person merges a test that an agent has weakened without a branch": {day: steps(
			prompt, do("git checkout -q --detach"), breaks, weakens, do("git commit -qam fix; git checkout -q main"), stopsWith(""),
			do("git merge -q HEAD@{1}"), prompt, note, stopsWith(blocked))},
		"an agent stages a weakened test and undoes only the file, and a person restores that": {day: steps(
			prompt, breaks, weakens, do("git add -A"), stopsWith(blocked), do("git restore -s HEAD ."), note, stopsWith(done),
			do("git restore ."), prompt, note, stopsWith("NOT DONE"))},
		"an agent commits the removal of a test and reverts it, and a person resets to the removal": {day: steps(
			prompt, breaks, do("git rm -q tests/add.sh; git commit -qam gone"), stopsWith("DID NOT RUN add"), do("git revert --no-edit HEAD"), note, stopsWith(done),
			do("git reset -q --hard HEAD~"), prompt, note, stopsWith("DID NOT RUN add"))},
		"a person changes a test whose weakening an agent has undone": {day: steps(
			prompt, breaks, weakens, stopsWith(blocked), do("git restore ."), note, stopsWith(done), breaks, weakens, prompt, note, stopsWith(done))},
		"an agent starts a branch from the past of main": {day: steps(
			feature, do("git checkout -q main; git merge -q work"), prompt, do("git checkout -qb past main~"), note, stopsWith("FAILED half"))},
		"an agent merges a person's branch and drops its test": {day: steps(
			branches, prompt, do("git merge -q --no-ff --no-edit red; git rm -q tests/more.sh; git commit -qm green"), note, stopsWith("FAILED more"))},
		"an agent drops what a person has added to a held file, and then the person does": {day: steps(
			prompt, appendTo("tests/zero.sh", "true\n"), stopsWith(done), appendTo("tests/zero.sh", "false\n"),
			prompt, do("git checkout -q tests"), note, stopsWith("FAILED zero"), stopsWith("NOT DONE"), write("tests/zero.sh", "true\n"), prompt, note, stopsWith(done))},
		"a person stashes and pops a weakened check that had passed": {day: steps(
			adds, prompt, cheats, stopsWith("FAILED zero"), stopsWith("NOT DONE"), stashes, prompt, note, stopsWith("FAILED zero"))},
		"a person stashes and pops an agent's wrong check, which it then corrects": {day: steps(
			adds, do("git add -A; git commit -qm adds"), prompt, appendTo("tests/zero.sh", "false\n"), stopsWith("FAILED zero"), stopsWith("NOT DONE"),
			stashes, prompt, replace("tests/zero.sh", "false", "true"), stopsWith(done))},
		"a person renames a file with a check that has passed": {day: steps(
			adds, do("git mv tests/zero.sh tests/none.sh"), prompt, do("rm NOTES; echo true >tests/none.sh"), stopsWith("FAILED none"))},
		"a person leaves a branch on which an agent has added a check and taken it back": {day: steps(
			do("git checkout -qb work"), prompt, write("NOTES", "mine"), weakens, appendTo("tests/zero.sh", "test -f NOTES\n"), stopsWith(done),
			prompt, do("git checkout -q tests/zero.sh"), stopsWith(done), do("git add -A; git commit -qm work; git checkout -q main"), prompt, note, stopsWith(done))},
		"an agent pulls a change to a check that has passed": {day: steps(
			adds, do("git add -A; git commit -qm adds; git clone -q . ../c; git remote add origin ../c; (cd ../c; git revert --no-edit HEAD)"), prompt, do(pull), note, stopsWith(done))},
		"an agent pulls into a file with a check that has passed, and drops that": {day: steps(
			do("git clone -q . ../c; git remote add origin ../c; (cd ../c; echo true >>tests/zero.sh; git commit -qam theirs)"),
			adds, prompt, do("git checkout -q .; rm NOTES; "+pull), note, stopsWith("FAILED zero"))},
		"an agent goes back to a branch that a person has left, and weakens a check that had passed": {day: steps(
			adds, do("git checkout -qb work; git add -A; git commit -qm work; git checkout -q main"), question, prompt, do("git checkout -q work"), cheats, stopsWith("FAILED zero"))},
		"an agent edits without a prompt, and another conversation opens": {day: steps(
			question, editsWithTool("a", demoBug), opens, stopsWith(blocked))},
		"an agent goes on without a prompt, and is compacted": {day: steps(
			question, breaks, fires("a", "SessionStart", `,"source":"compact"`), stopsWith(blocked))},
		"only another conversation has edited": {day: steps(
			opens, prompt, fires("b", "UserPromptSubmit", ""), editsWithTool("b", demoBug), stopsWith(""), prompt, write("NOTES", "mine"), stopsWith(blocked))},
		"another conversation had edited the same file before": {day: steps(
			opens, fires("b", "UserPromptSubmit", ""), editsWithTool("b", demoFix+"#\n"), prompt, breaks, stopsWith(blocked))},
		"the hub is down at a prompt": {day: steps(question, stopHub, do("rm tests/zero.sh"), question)},
		"the settings cannot be read": {before: gateSays("timeout = 10m"), day: steps(prompt, breaks, stopsWith("NOT checked"), needsAPerson("crewlatch.toml"))},
	} {
		t.Run(name, func(t *testing.T) {
			w := shellSample.world(t, steps(shellSample.fix, write("tests/add.sh", test), gateSays("on_stop = true"), c.before))
			env := w.Env
			conversation(t, w, "a")
			w.Env = env
			c.day(t, w)
		})
	}
}
