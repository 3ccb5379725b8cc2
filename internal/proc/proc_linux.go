package proc

import (
	"bytes"
	"os"
	"strconv"
	"strings"
)

// Inspect reports false for a process that is gone or cannot be seen.
func Inspect(pid int) (Info, bool) {
	// The fields of proc_pid_stat(5), counted from the one after the name, which may hold anything.
	const state, parent, session, threads, start = 0, 1, 3, 17, 19
	data, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	nameEnd := bytes.LastIndexByte(data, ')')
	fields := strings.Fields(string(data[nameEnd+1:]))
	if nameEnd < 0 || len(fields) <= start {
		return Info{}, false
	}
	p := Info{Name: string(data[bytes.IndexByte(data, '(')+1 : nameEnd]), Zombie: fields[state] == "Z" && fields[threads] == "1"}
	p.Parent, _ = strconv.Atoi(fields[parent])
	p.Session, _ = strconv.Atoi(fields[session])
	p.Start, _ = strconv.ParseUint(fields[start], 10, 64)
	return p, true
}
