// Command replay tries crewlatch on somebody's repository as a newcomer would. It runs init, has a crew land a task and refuse a
// broken one, replays the last commits as an agent's turns, and tallies the verdicts.
//
// It works on a copy, with a home directory of its own. The repository's tests run, so give it a network namespace with only loopback.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

// inherited are the variables that tool chains need. Those that are unset get the place where the tool would look in the real home directory.
var inherited = map[string]string{
	"GOMODCACHE": "go/pkg/mod", "GOCACHE": ".cache/go-build", "CARGO_HOME": ".cargo", "RUSTUP_HOME": ".rustup", "PYENV_ROOT": ".pyenv",
}

// trial is one repository's copy in a scratch world.
type trial struct {
	*rig.World
	commits int
	verbose bool
	// cost measures what the commits take, in place of their verdicts.
	cost bool
	// settings is the commit that has what init wrote.
	settings string
	tally
}

func main() {
	crewlatch.ServeHelper()
	t := &trial{}
	binary := flag.String("binary", "", "the crewlatch binary (default: build it)")
	install := flag.String("install", "", "a command that installs the dependencies in the copy, if those that were copied do not work there")
	env := flag.String("env", "", "further variables, as NAME=VALUE with spaces between them")
	keep := flag.Bool("keep", false, "leave the copy, and print where it is")
	flag.IntVar(&t.commits, "commits", 10, "how many commits that change code to replay")
	flag.BoolVar(&t.cost, "cost", false, "measure stops, a queue and a task for each commit that has code and tests, against a plain run of the suite")
	flag.BoolVar(&t.verbose, "v", false, "print what crewlatch says")
	if flag.Parse(); flag.NArg() != 1 {
		fmt.Fprintln(os.Stderr, "usage: replay [flags] REPO")
		os.Exit(2)
	}
	err := t.open(flag.Arg(0), *binary, strings.Fields(*env))
	if err == nil {
		err = t.run(context.Background(), *install)
		fmt.Printf("%s: %s\n", filepath.Base(flag.Arg(0)), t.tally)
		if *keep {
			t.Run("", "hub", "stop")
			fmt.Println(t.Root)
		} else {
			err = errors.Join(err, t.Close())
		}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func (t *trial) open(repository, binary string, env []string) (err error) {
	if t.World, err = rig.NewWorld(binary); err != nil {
		return err
	}
	t.Home = filepath.Join(t.Root, "home", ".crewlatch") // As a newcomer has it. Some tests fail under a name that starts with a dot.
	if binary == "" {
		t.Binary = filepath.Join(t.Root, "crewlatch")
		if err := rig.Build("cmd/crewlatch", t.Binary); err != nil {
			return err
		}
	}
	home, _ := os.UserHomeDir()
	for name, place := range inherited {
		if value := os.Getenv(name); value != "" {
			t.Env = append(t.Env, name+"="+value)
		} else {
			t.Env = append(t.Env, name+"="+filepath.Join(home, place))
		}
	}
	t.Env = append(append(t.Env, "LANG=C.UTF-8"), env...)
	if out, err := exec.Command("cp", "-a", repository+"/.", t.Dir).CombinedOutput(); err != nil {
		return fmt.Errorf("copying %s: %w: %s", repository, err, out)
	}
	// The replayed turns run in this process.
	whole := t.Command().Env
	os.Clearenv()
	for _, entry := range whole {
		name, value, _ := strings.Cut(entry, "=")
		err = errors.Join(err, os.Setenv(name, value))
	}
	return errors.Join(err, rig.Files{".gitconfig": "[user]\nname = Someone\nemail = someone@example.test\n"}.Write(filepath.Join(t.Root, "home")))
}

// shell runs a script in the copy.
func (t *trial) shell(script string) (string, error) {
	cmd := exec.Command("bash", "-c", script)
	cmd.Dir = t.Dir
	out, err := cmd.CombinedOutput()
	if t.verbose {
		fmt.Printf("$ %s\n%s", script, out)
	}
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out)), err
}

func (t *trial) run(ctx context.Context, install string) error {
	head, err := t.shell("git rev-parse HEAD")
	if changed, _ := t.shell("git status --short --untracked-files=no"); changed != "" {
		return fmt.Errorf("the repository has uncommitted changes:\n%s", messages.Clip(changed, 300))
	}
	if err == nil && install != "" {
		_, err = t.shell(install)
	}
	if err != nil {
		return err
	}
	said, err := t.shell(t.Binary + " init --land --host opencode")
	if err != nil {
		return err
	}
	written, _ := os.ReadFile(filepath.Join(t.Dir, "crewlatch.toml"))
	if t.gates = strings.Count(string(written), "\n[gates."); !strings.Contains(string(written), "\n[land]") || strings.Contains(said, "fail already") {
		t.setUp = "its own tests do not pass here"
		return errors.New(said)
	}
	if _, err := t.shell("git add -f crewlatch.toml $(ls .worktreeinclude 2>/dev/null) && git commit -qnm 'Add crewlatch' && rm opencode.json"); err != nil {
		return err
	}
	if t.cost {
		t.setUp = "only costs were measured"
	} else if err := t.landTasks(); err != nil {
		return err
	}
	return t.replay(ctx, head)
}

// breakCode spoils every source file that is no test and no tool's settings. A gate that passes then has tested other code than the task's.
const breakCode = `git ls-files -z -- '*.go' '*.py' '*.rs' '*.js' '*.mjs' '*.cjs' '*.ts' '*.tsx' | grep -zviE 'test|spec|config|(^|/)(\.|setup\.py|scripts/)' |
	xargs -0 sh -c 'for file; do echo "))) broken" >>"$file"; done' -`

func (t *trial) landTasks() error {
	began := time.Now()
	t.setUp = "no task landed"
	if _, err := t.shell(t.Binary + " task add 'Write a note' && " + t.Binary + ` crew --runner 'echo note >replayed-note; echo "crewlatch-no-test: it is a note"' && test -e replayed-note`); err != nil {
		return err
	}
	t.setUp, t.landing = "BROKEN CODE LANDED", time.Since(began)
	if err := (rig.Files{"break.sh": breakCode}).Write(t.Root); err != nil {
		return err
	}
	before, _ := t.shell("git rev-parse HEAD")
	said, _ := t.shell(t.Binary + " task add 'Break it' && " + t.Binary + " crew --task-iterations 1 --max-attempts 1 --runner 'bash " + t.Root + "/break.sh'")
	if after, _ := t.shell("git rev-parse HEAD"); after != before || !strings.Contains(said, "failed") {
		return errors.New(said)
	}
	t.setUp = "a task landed and a broken one did not"
	return nil
}
