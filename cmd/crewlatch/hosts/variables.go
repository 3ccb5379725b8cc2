package hosts

import (
	"os"
	"slices"
	"strings"
)

const homeVariable = "CREWLATCH_HOME"

// usualVariables are crewlatch's own and those that decide how common toolchains build and test.
var usualVariables = strings.Fields(`CREWLATCH_AGENT CREWLATCH_AGENT_TYPE CREWLATCH_AUTOSTART CREWLATCH_HOME
	ANDROID_HOME ASDF_DATA_DIR BUNDLE_GEMFILE BUNDLE_PATH CARGO_HOME CARGO_TARGET_DIR CC CFLAGS CGO_ENABLED CI CLASSPATH CONDA_PREFIX CPATH CXX
	DATABASE_URL DOCKER_HOST DOTNET_ROOT GEM_HOME GEM_PATH GOCACHE GOFLAGS GOMODCACHE GOPATH GOPRIVATE GOPROXY GOROOT GOTOOLCHAIN GRADLE_USER_HOME
	JAVA_HOME LDFLAGS LD_LIBRARY_PATH MAVEN_OPTS NODE_ENV NODE_OPTIONS NODE_PATH NVM_DIR PKG_CONFIG_PATH PNPM_HOME PYENV_ROOT PYENV_VERSION PYTHONPATH
	RAILS_ENV RBENV_VERSION RUSTFLAGS RUSTUP_HOME RUSTUP_TOOLCHAIN SDKROOT UV_PROJECT_ENVIRONMENT VIRTUAL_ENV XDG_CACHE_HOME XDG_CONFIG_HOME`)

// geminiWithholds are those of usualVariables that Gemini CLI keeps from a server. It passes on all that does not look like a secret.
var geminiWithholds = []string{"DATABASE_URL", "GOPRIVATE"}

// reference is how Gemini CLI's settings name a variable's value. One that is not set becomes empty.
func reference(name string) string { return "${" + name + ":-}" }

func sortedSet(lists ...[]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}

// Withholds reports whether a host that starts this entry may keep a variable from it.
func (e Entry) Withholds(name string) bool {
	_, given := e.Server.Env[name]
	return !given && !slices.Contains(e.Server.EnvVars, name) && (e.Host == "codex" || e.Host == "gemini")
}

// UnsetEmptyReferences undoes, in a server that Gemini CLI has started, that a forwarded variable which is not set arrives empty.
func UnsetEmptyReferences() {
	for _, entry := range os.Environ() {
		if name, value, _ := strings.Cut(entry, "="); value == "" && os.Getenv("GEMINI_CLI") != "" {
			_ = os.Unsetenv(name) // It fails only for a name that the system would not have given.
		}
	}
}

// Workspace returns the directory that the host's variables name as its workspace, or "".
func Workspace() string {
	for _, name := range []string{"CLAUDE_PROJECT_DIR", "CURSOR_PROJECT_DIR", "GEMINI_PROJECT_DIR", "WORKSPACE_FOLDER_PATHS"} {
		first, _, _ := strings.Cut(os.Getenv(name), ",") // The last is a list.
		for _, dir := range []string{os.Getenv(name), first} {
			if info, err := os.Stat(dir); err == nil && info.IsDir() {
				return dir
			}
		}
	}
	return ""
}
