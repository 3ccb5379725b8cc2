package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/crewlatch/crewlatch/bench/rig"
)

const (
	// mountsVariable is set once the program runs in a mount namespace of its own.
	mountsVariable = "TORTURE_OWN_MOUNTS"
	diskBytes      = 2 << 30
)

// inOwnMounts returns this program's command in namespaces where it may mount, or nil if it is there already.
func inOwnMounts() *exec.Cmd {
	if os.Getenv(mountsVariable) != "" {
		return nil
	}
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), mountsVariable+"=1"), os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGTERM,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	return cmd
}

// disk is the directory of a file system that holds a world's data and its project, and not the evidence.
type disk string

// mountDisk moves a new world's data directory and project to a disk of their own.
func mountDisk(world *rig.World) (disk, error) {
	dir, err := os.MkdirTemp("", "crewlatch-disk")
	if err == nil {
		err = unix.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprint("size=", diskBytes))
	}
	if err != nil {
		return disk(dir), fmt.Errorf("mounting a disk that can be filled: %w", err)
	}
	world.Home, world.Dir = filepath.Join(dir, "data"), filepath.Join(dir, "project")
	return disk(dir), os.Mkdir(world.Dir, 0o700)
}

// leave shrinks the disk until only so many bytes are free. A negative number gives it back its size.
func (d disk) leave(free int64) error {
	for {
		var st unix.Statfs_t
		size := int64(diskBytes)
		if err := unix.Statfs(string(d), &st); err != nil {
			return err
		}
		if free >= 0 {
			size = int64(st.Blocks-st.Bfree)*st.Bsize + free
		}
		// It is refused if more than that has been written since.
		if err := unix.Mount("", string(d), "", unix.MS_REMOUNT, fmt.Sprint("size=", size)); !errors.Is(err, unix.EINVAL) || free < 0 {
			return err
		}
	}
}

// close ends the world, and then removes the disk.
func (d disk) close(world *rig.World) error {
	return errors.Join(world.Close(), unix.Unmount(string(d), unix.MNT_DETACH), os.Remove(string(d)))
}
