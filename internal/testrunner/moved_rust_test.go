package testrunner

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAMovedRustFileIsFoundInItsOwnCrate(t *testing.T) {
	deleted := []string{"a/src/lib.rs", "b/src/lib.rs", "b/src/p.rs", "c/src/lib.rs"}
	for name, want := range map[string]int{"crates/b/src/lib.rs": 1, "crates/a/src/lib.rs": 0, "renamed/src/p/mod.rs": 2, "b/src/q.rs": -1} {
		assert.Equal(t, want, FormerFile(name, deleted), name)
	}
}

func TestARustModuleIsFollowedIntoAFileAndBack(t *testing.T) {
	const file, inline, declared = "fn f() {}\n\n#[test]\nfn t() {\n    f()\n}\n", "pub mod p {\n    fn f() {}\n\n    #[test]\n    fn t() {\n        f()\n    }\n}\n", "pub mod p;\n"
	out := []Edit{{"src/lib.rs", []byte(inline), []byte(declared)}, {"src/p.rs", nil, []byte("weak")}, {"src/q.rs", nil, []byte("new")}}
	FollowModules(out)
	assert.Equal(t, []string{file, ""}, []string{string(out[1].Was), string(out[2].Was)})

	in := []Edit{{"src/a.rs", []byte(declared), []byte("pub mod p {\n    weak\n}\n")}, {"src/a/p/mod.rs", []byte(file), nil}}
	FollowModules(in)
	assert.Equal(t, inline, string(in[0].Was))
}
