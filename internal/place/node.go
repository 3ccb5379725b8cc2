package place

import (
	"bytes"
	"cmp"
	"context"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/internal/textfile"
)

// NodeManager is a package manager for JavaScript.
type NodeManager struct {
	Name string
	// lock is its lock file, and install the command that installs what that says and writes no file of the project.
	lock, install string
}

var nodeManagers = []NodeManager{
	{"pnpm", "pnpm-lock.yaml", "pnpm install --frozen-lockfile " + pnpmOptions},
	{"yarn", "yarn.lock", "yarn install --frozen-lockfile"},
	{"bun", "bun.lock", bunInstall},
	{"bun", "bun.lockb", bunInstall},
	{"npm", "npm-shrinkwrap.json", npmInstall},
	{"npm", "package-lock.json", npmInstall},
	{"pnpm", "pnpm-workspace.yaml", "pnpm install --no-lockfile " + pnpmOptions},
}

// Packages are copied, since a hard link into a manager's store would share its writes with the user's own.
const (
	npmInstall  = "npm install --no-save --prefer-offline --no-audit --no-fund"
	bunInstall  = "bun install --frozen-lockfile --backend=copyfile"
	pnpmOptions = "--prefer-offline --package-import-method=clone-or-copy --config.confirmModulesPurge=false"
)

// NodeManagerOf returns the manager of the package in dir, which is a path from top, and the directory of its workspace.
func NodeManagerOf(top, dir string) (manager NodeManager, root string) {
	for at := dir; ; at = path.Dir(at) {
		for _, m := range nodeManagers {
			if exists(filepath.Join(top, at, m.lock)) {
				return m, at
			}
		}
		if manifest, _ := ReadPackage(filepath.Join(top, at)); manifest.Workspaces != nil {
			return NodeManager{Name: "npm", install: npmInstall}, at
		}
		if at == "." {
			return NodeManager{Name: "npm", install: npmInstall}, dir
		}
	}
}

func (p *Place) nodeInstalls() (installs []install) {
	members, managers := map[string][]string{}, map[string]NodeManager{}
	var roots []string
	for _, dir := range p.dirsWith("package.json") {
		manager, root := NodeManagerOf(p.Top, dir)
		if members[root] == nil {
			roots = append(roots, root)
		}
		members[root], managers[root] = append(members[root], dir), manager
	}
	for _, root := range roots {
		if in := p.nodeInstall(root, members[root], managers[root]); in.checkout != "" || in.command != "" {
			installs = append(installs, in)
		}
	}
	return installs
}

func (p *Place) nodeInstall(root string, members []string, manager NodeManager) install {
	in := install{dir: root, inputs: []string{path.Join(root, manager.lock)}}
	locked := manager.lock != "" && manager.lock != "pnpm-workspace.yaml" && p.has(in.inputs[0])
	if !locked {
		in.inputs = nil
	}
	needs := false
	for _, dir := range members {
		p.take(&in, dir, "node_modules")
		in.paths = append(in.paths, path.Join(dir, "node_modules"))
		if !locked {
			in.inputs = append(in.inputs, path.Join(dir, "package.json"))
		}
		manifest, _ := ReadPackage(filepath.Join(p.Top, dir)) // The gate says what is wrong with it.
		needs = needs || len(manifest.declared()) > 0
		// npm links a directory that a package depends on. The others copy it.
		in.always = in.always || manager.Name != "npm" && exists(p.main()+"/"+dir+"/node_modules") && slices.ContainsFunc(manifest.declared(), func(address string) bool {
			return strings.HasPrefix(address, "file:") && !strings.HasSuffix(address, "gz")
		})
	}
	in.always = in.always || bytes.Contains(textfile.Read(filepath.Join(p.main(), root, "node_modules/.modules.yaml")), []byte("@file+"))
	in.inputs = append(in.inputs, slices.DeleteFunc(p.named("*.patch"), func(name string) bool { return !under(path.Join(root, "patches"), name) })...)
	plugAndPlay := exists(filepath.Join(p.main(), root, ".pnp.cjs"))
	if plugAndPlay { // Its map has paths from the checkout to Yarn's cache, from which it is made again without a network.
		in = install{dir: root, inputs: in.inputs, always: true}
		p.take(&in, root, ".yarn/cache", ".pnp.cjs", ".pnp.loader.mjs", ".yarn/install-state.gz", ".yarn/unplugged")
	}
	// A package that nobody has installed, such as an example, is left alone unless a gate runs there.
	if in.checkout == "" && !plugAndPlay && (!needs || !p.usedBy(root, "npm", "npx", "pnpm", "yarn", "bun", "bunx", "node")) {
		return in
	}
	if needs || locked { // With nothing declared, an installer would only remove what the checkout has.
		in.command = manager.install
	}
	if in.checkout != "" && !locked {
		p.take(&in, root, "package-lock.json")
	}
	for _, name := range []string{"", "/.package-lock.json", "/.modules.yaml", "/.yarn-integrity", "/.yarn-state.yml"} {
		in.stamps = append(in.stamps, filepath.Join(in.checkout, root, "node_modules")+name)
	}
	in.scripts = installScripts(filepath.Join(p.Top, root), manager)
	return in
}

// installScripts returns the command for the scripts with which a project generates or builds what its tests need.
// Those that only install git's hooks are left out.
func installScripts(dir string, manager NodeManager) string {
	declared, _ := ReadPackage(dir) // The gate says what is wrong with it.
	var commands []string
	for _, name := range []string{"postinstall", "prepare"} {
		steps := slices.DeleteFunc(strings.Split(declared.Scripts[name], "&&"), regexp.MustCompile(`^\s*$|husky|lefthook|git-?hooks|hooksPath|patch-package`).MatchString)
		if len(steps) > 0 {
			commands = append(commands, manager.Name+" run "+name)
		}
	}
	return strings.Join(commands, "; ")
}

// ownPackages follows a setup that has linked to the checkout's packages. Through those a gate would test the checkout's code, and write into it.
func (p *Place) ownPackages(ctx context.Context) (err error) {
	for _, dir := range append(p.dirsWith(pythonManifests...), path.Clean(p.Prefix)) {
		for _, name := range namesIn(p.Top + "/" + dir) {
			name = path.Join(dir, name)
			if target, _ := filepath.EvalSymlinks(p.Top + "/" + name); p.Move(p.Top, target) != target && exists(target+"/pyvenv.cfg") {
				err = cmp.Or(err, p.mirror(ctx, source{target, name}))
			}
		}
	}
	for _, dir := range p.dirsWith("package.json") {
		modules := path.Join(dir, "node_modules")
		if target, gone := filepath.EvalSymlinks(p.Top + "/" + modules); gone == nil && p.Move(p.Top, target) != target {
			err = cmp.Or(err, p.mirror(ctx, source{target, modules}))
			continue
		}
		for _, pattern := range []string{"*", "@*/*"} {
			links, _ := fs.Glob(os.DirFS(p.Top+"/"+modules), pattern)
			for _, link := range links {
				link = filepath.Join(p.Top, modules, link)
				if target, other := os.Readlink(link); other == nil && p.Move(p.Top, target) != target && !strings.Contains(target, "/node_modules/") {
					err = cmp.Or(err, os.Remove(link), os.Symlink(p.Move(p.Top, target), link))
				}
			}
		}
	}
	return err
}
