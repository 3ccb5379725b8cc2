//go:build !linux

package main

import (
	"errors"
	"os/exec"

	"github.com/crewlatch/crewlatch/bench/rig"
)

var errNotLinux = errors.New("the fault tests need Linux")

type disk string

func inOwnMounts() *exec.Cmd { return nil }

func mountDisk(*rig.World) (disk, error) { return "", errNotLinux }

func (disk) leave(int64) error { return errNotLinux }

func (disk) close(world *rig.World) error { return world.Close() }
