package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/internal/git"
)

// The crew's project, its plan, and the script that stands in for its agents.
var crewProject = map[string]string{
	"crewlatch.toml": "[gates.tests]\ncommand = 'for t in tests/*; do sh $t || exit 1; done'\ntests = \"other\"\n\n[land]\ngate = \"tests\"\n",
	"sum.sh":         "plus() { echo $(($1 + $2)); }\nsum() { plus $1 $2; }\n",
	"greet.sh":       "greet() { echo \"Hello, $1\"; }\n",
	"tests/sum":      ". ./sum.sh; [ \"$(sum 2 3)\" = 5 ]\n",
	"tests/greet":    ". ./greet.sh; [ \"$(greet Ann)\" = \"Hello, Ann\" ]\n",
}

const (
	crewPlan = `- [ ] Add product
- [ ] Greet in French too
- [ ] Rename plus to add
- [ ] Add double
- [ ] Write the README (after: 1, 2, 3, 4)
`
	crewWorker = `rename() { for f in *.sh; do sed s/plus/add/ $f >new && mv new $f; done; }
meet() { touch "$MEETING/$1"; until [ -e "$MEETING/$2" ]; do sleep 0.05; done; }
case $CREWLATCH_TASK_ID-$CREWLATCH_LAP in
task-1-*)
  [ -e product.sh ] || { echo 'product() { echo $(($1 * $2)); }' >product.sh; echo "> writes half of it, and dies"; kill -9 $$; }
  echo '. ./product.sh; [ "$(product 2 3)" = 6 ]' >tests/product; echo "> finds that half in the work tree, and finishes it";;
task-2-1) echo 'greet() { echo "Bonjour, $1"; }' >greet.sh; echo true >tests/greet; echo "> breaks greet, and empties its test";;
task-2-2) git checkout -q main -- greet.sh tests/greet; echo '# TODO: French' >>greet.sh; echo "> puts the test back, adds a TODO, and says that it is done";;
task-2-*) git checkout -q main -- greet.sh; echo 'salue() { echo "Bonjour, $1"; }' >>greet.sh
  echo '. ./greet.sh; [ "$(salue Ann)" = "Bonjour, Ann" ]' >tests/salue; echo "> does it properly, with a test";;
task-3-1) meet 3 4; rename; echo "> renames plus; its tests pass"; echo "crewlatch-no-test: it only renames";;
task-4-1) meet 4 3; echo 'double() { plus $1 $1; }' >double.sh; echo '. ./sum.sh; . ./double.sh; [ "$(double 4)" = 8 ]' >tests/double; echo "> calls plus; its tests pass";;
task-[34]-*) rename; echo "> mends the call that the merge broke"; echo "crewlatch-no-test: it only renames";;
task-5-*) ls *.sh >README;;
esac`
)

// crewStory takes a plan to a green main with scripted agents: one dies, one cheats and then leaves a TODO, and two pass alone and fail together.
func crewStory(ctx context.Context, st *stage) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	dir := filepath.Join(st.dir, "shop")
	env := []string{
		"CREWLATCH_HOME=" + st.system.Home(), "MEETING=" + st.dir, "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=demo", "GIT_AUTHOR_EMAIL=demo@example.invalid", "GIT_COMMITTER_NAME=demo", "GIT_COMMITTER_EMAIL=demo@example.invalid",
	}
	err = os.MkdirAll(filepath.Join(dir, "tests"), 0o700)
	for name, text := range crewProject {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	for _, line := range []string{"init -q -b main", "add -A", "commit -qm Start"} {
		if err == nil {
			_, err = git.Repo{Dir: dir, Env: env}.Run(ctx, strings.Fields(line)...)
		}
	}
	if err != nil {
		return err
	}
	run := func(stdin string, args ...string) error {
		cmd := exec.CommandContext(ctx, self, args...)
		cmd.Dir, cmd.Stdin = dir, strings.NewReader(stdin)
		cmd.Env = append(slices.DeleteFunc(os.Environ(), func(entry string) bool {
			return strings.HasPrefix(entry, "CREWLATCH_") || strings.HasPrefix(entry, "GIT_")
		}), env...)
		return narrateCommand(cmd)
	}
	fmt.Println("Four scripted agents work through a plan. A task is done only when its tests pass on main.")
	narrate("you", "crewlatch task import plan.md")
	if err := run(crewPlan, "task", "import", "-"); err != nil {
		return err
	}
	narrate("you", "crewlatch crew --agents 4 --runner ./agent.sh")
	if err := run("", "crew", "--agents", "4", "--runner", crewWorker, "--runner-retries", "0", "--max-wallclock", "2m", "--verbose"); err != nil {
		return err
	}
	narrate("you", "crewlatch gate check tests")
	defer fmt.Println()
	return run("", "gate", "check", "tests")
}

// narrateCommand runs a command and tells what it prints, without the workers' routine.
func narrateCommand(cmd *exec.Cmd) error {
	out, err := cmd.StdoutPipe()
	if cmd.Stderr = cmd.Stdout; err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return err
	}
	for lines := bufio.NewScanner(out); lines.Scan(); {
		who, text, _ := strings.Cut(lines.Text(), ": ")
		words := strings.Fields(who)
		switch {
		case !strings.HasPrefix(who, "crew-"):
			narrate("", "%s", lines.Text())
		case slices.ContainsFunc([]string{"> ", "claimed", "failed", "landed", "is "}, func(start string) bool { return strings.HasPrefix(text, start) }):
			narrate(words[0], "%s %s", words[1], strings.TrimPrefix(text, "> "))
		}
	}
	return cmd.Wait()
}
