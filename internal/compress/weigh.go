package compress

import (
	"slices"
	"strings"
)

const (
	// judgedBytes is how much of a line decides its weight.
	judgedBytes = 300
	// keyLine is the least length of a full line of a private key.
	keyLine       = 60
	base64Letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/="
)

// weight is how much a line, by its own words, says about what went wrong.
type weight int8

const (
	// secret is the body of a private key. An excerpt never has it, since it could not be masked without its first or last line.
	secret weight = iota
	// routine says that a test or a download began or went well, whatever it is called.
	routine
	plain
	warning
	// odd has a number that the lines like it do not.
	odd
	// trouble may be an error, or may only speak of one.
	trouble
	failure
)

// words gives the weight of a word that stands by itself, in any case. One inside a name or a path, such as error::parse or -Werror, has none.
var words = func() map[string]weight {
	all := map[string]weight{}
	for w, list := range map[weight]string{
		warning: `warn warning warnings deprecated deprecation deprecationwarning retrying`,
		trouble: `error errors err fail fails failed failing failure failures fatal panic exception assert assertion expected unexpected
			received actual cannot can't couldn't unable denied refused forbidden unauthorized undefined unresolved unknown unrecognized invalid
			illegal missing mismatch mismatched conflict conflicts incompatible unsupported timeout exceeded abort aborted aborting killed crashed
			corrupt corrupted rejected violation violations vulnerability vulnerabilities critical severe reformat reformatted differ differs outdated`,
		failure: `panicked traceback segfault sigsegv sigabrt sigkill oomkilled err! ✖ ✗ ✕ ✘ × ❌ ● ⨯`,
	} {
		for word := range strings.FieldsSeq(list) {
			all[word] = w
		}
	}
	return all
}()

var (
	// shouted words are a failure in capitals, and labels also when they stand before a colon.
	shouted = []string{"FAIL", "FAILED", "FAILURE", "FAILURES", "FATAL", "ERROR", "ERRORS", "PANIC", "CRITICAL"}
	labels  = []string{"error", "fatal", "panic", "exception", "failed", "failure", "failures"}
	// failures and troubles are phrases, in lower case.
	failures = []string{
		": not found", "command not found", "no such file", "permission denied", "segmentation fault", "core dumped", "out of memory", "no space left",
		"undefined reference", "data race", "caused by:", "timed out after", "level=error", "level=fatal", `"level":"error"`, `"level": "error"`, `"level":"fatal"`, "]: *** ", "make: *** ",
	}
	troubles      = []string{"not found", "timed out", "could not", "does not ", "did not ", "is not ", "no such", "no matching", "not allowed", "out of date", "exit code", "exit status", "exited with", "diff in "}
	failureStarts = []string{"##[error]", "::error", "not ok ", "npm error ", "E   ", "Killed"}
	routineStarts = []string{
		"=== RUN", "=== PAUSE", "=== CONT", "=== NAME", "--- PASS", "--- SKIP", "ok ", "ok\t", "PASS ", "PASS:", "PASSED ", "SKIPPED ", "# Subtest", "✓ ", "✔ ", "√ ", "[       OK ]", "[ RUN      ]",
		"Compiling ", "Checking ", "Downloading ", "Downloaded ", "go: downloading ", "Collecting ", "Requirement already satisfied", "Unpacking ", "Setting up ", "Preparing to unpack",
		"Selecting previously", "Get:", "[INFO] Download", "Receiving objects", "Resolving deltas", "remote: Co", "Updating files", "* [new ", "● Console", "##[debug]", "[command]",
	}
	routineEnds = []string{" ... ok", " ... ignored", " PASSED", " SKIPPED", "[no test files]", " ✓", " ... OK", " ... bench"}
	routineHas  = []string{" PASSED ", " SKIPPED ", " XFAIL ", "   Passed "}

	// place is how compilers and linters name one: a.go:1:2: or a.ts(1,2):
	place = lazy(`^\S+\.\w+(?::\d+(?::\d+)?:?|\(\d+,\d+\):) `)
)

func hasAny(has func(text, part string) bool, text string, parts []string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return has(text, part) })
}

func weigh(text string) weight {
	text = strings.TrimSpace(text[timeBytes(text):])
	head := headOf(text)
	if hasAny(strings.HasPrefix, head, failureStarts) {
		return failure
	}
	if len(head) >= keyLine && !strings.ContainsFunc(head, func(r rune) bool { return !strings.ContainsRune(base64Letters, r) }) &&
		head != strings.ToLower(head) && head != strings.ToUpper(head) {
		return secret
	}
	isRoutine := hasAny(strings.HasPrefix, head, routineStarts) || hasAny(strings.HasSuffix, text, routineEnds) ||
		(strings.Contains(head, "::") || strings.Contains(head, "Test")) && hasAny(strings.Contains, head, routineHas)
	if isRoutine && !strings.HasSuffix(text, " FAILED") && !strings.HasSuffix(text, "failed") {
		return routine
	}
	lower := strings.ToLower(head)
	w := weighWords(head)
	if w == warning && strings.Contains(lower, "warning") {
		return warning
	}
	switch {
	case w == failure || hasAny(strings.Contains, lower, failures):
		return failure
	case w == trouble || hasAny(strings.Contains, lower, troubles) || strings.Contains(head, ":") && !strings.Contains(head, ": note:") && place().MatchString(head):
		return trouble
	default:
		return w
	}
}

// weighWords goes by the first label, since a warning may speak of errors.
func weighWords(text string) weight {
	heaviest, previous := plain, ""
	for field := range strings.FieldsSeq(text) {
		word := strings.Trim(field, `[]():,.;=*"'`)
		word, _, _ = strings.Cut(word, "[") // error[E0308]:
		lower := strings.ToLower(word)
		w, labelled := words[lower], strings.HasSuffix(field, ":") && !strings.HasSuffix(field, "::")
		counted := previous != "" && strings.Trim(previous, "0123456789:") == ""
		switch {
		case previous == "0" || previous == "no" || previous == "No":
			w = plain
		case field == "##[warning]" || w == warning && (labelled || previous == "" || word != lower) || labelled && strings.HasSuffix(word, "Warning"):
			return warning
		case slices.Contains(labels, lower) && (labelled || counted || previous == "" && word == lower) || slices.Contains(shouted, word):
			if rest := strings.TrimSpace(text[strings.Index(text, field)+len(field):]); !labelled || rest != "0" && !strings.HasPrefix(rest, "0,") {
				return failure
			}
			w = plain
		case labelled && (strings.HasSuffix(word, "Error") || strings.HasSuffix(word, "Exception")):
			return failure
		}
		heaviest, previous = max(heaviest, w), word
	}
	return heaviest
}

// weighAll weighs the lines that are new, and then those whose weight depends on others.
func weighAll(lines []line) []line {
	inKey := 0
	for i := range lines {
		l := &lines[i]
		if !l.weighed {
			l.weight, l.weighed = weigh(l.text), true
		}
		const longestKey = 120 // lines
		if strings.Contains(l.text, "PRIVATE KEY") {
			if inKey = 0; strings.Contains(l.text, "BEGIN") && !strings.Contains(l.text, "END ") {
				inKey = longestKey
			}
		} else if inKey > 0 && l.weight <= plain {
			l.weight, inKey = secret, inKey-1
		}
	}
	byGoTest(lines)
	var numbers table
	for i, l := range lines {
		if l.weight == plain || l.weight == warning {
			numbers.addNumbers(i, "", headOf(l.text[timeBytes(l.text):]))
		}
	}
	for _, i := range numbers.outliers() {
		lines[i].weight = odd
	}
	return lines
}

// byGoTest weighs what a test printed by how it ended, which `go test -v` says many lines later.
func byGoTest(lines []line) {
	printed, test := map[string][]int{}, ""
	for i, l := range lines {
		if text := strings.TrimSpace(l.text); strings.HasPrefix(text, "=== ") || strings.HasPrefix(text, "--- ") {
			switch words := strings.Fields(text); {
			case len(words) == 3 && words[0] == "===":
				test = words[2]
			case len(words) > 2 && words[0] == "---":
				for _, at := range printed[words[2]] {
					if lines[at].weight = routine; words[1] == "FAIL:" {
						lines[at].weight = failure
					}
				}
				delete(printed, words[2])
				test = ""
			}
		} else if strings.HasPrefix(l.text, "    ") && test != "" && l.weight != secret {
			printed[test] = append(printed[test], i)
		}
	}
}
