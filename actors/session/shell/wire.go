package shell

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
)

// verb is what a frame says.
type verb byte

// From the session to a helper.
const (
	// verbStart carries a program, with its descriptors.
	verbStart verb = 'S'
	// verbEnd has the helper end the command's processes, unless it has finished.
	verbEnd verb = 'E'
	// verbReuse releases a call that left nothing behind. The helper takes the next.
	verbReuse verb = 'U'
	// verbRetire releases a call, finished or not. The helper drains the output and exits. It signals nothing,
	// unless the program is contained: then it ends what is left at the next frame, or when the session is gone.
	verbRetire verb = 'R'
)

// From a helper to the session.
const (
	verbReady   verb = 'r'
	verbStarted verb = 's'
	// verbRefused is proof that nothing ran.
	verbRefused verb = 'n'
	// verbExited and verbEnded carry an exit: the command's own, or the one that verbEnd caused.
	verbExited verb = 'x'
	verbEnded  verb = 'e'
)

const (
	// protocol is the body of verbReady. A helper that says another is not used.
	protocol = "crewlatch-helper-3"
	// headerBytes are the verb and the body's length.
	headerBytes = 5
	maxBody     = 32 << 20
	maxFiles    = 6
)

// frame is one message between a session and its helper.
type frame struct {
	verb  verb
	body  []byte
	files []*os.File
}

// send returns how many bytes went out. With none, the other side cannot have acted on the frame.
func send(conn *net.UnixConn, f frame) (int, error) {
	data := append(binary.BigEndian.AppendUint32([]byte{byte(f.verb)}, uint32(len(f.body))), f.body...)
	var rights []byte
	if len(f.files) > 0 {
		fds := make([]int, len(f.files))
		for i, file := range f.files {
			fds[i] = descriptor(file)
		}
		rights = syscall.UnixRights(fds...)
	}
	n, _, err := conn.WriteMsgUnix(data, rights, nil)
	if err != nil || n == len(data) {
		return max(n, 0), err
	}
	rest, err := conn.Write(data[n:])
	return n + rest, err
}

// descriptor is File.Fd without the switch to blocking mode.
func descriptor(file *os.File) int {
	fd := -1
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(f uintptr) { fd = int(f) })
	}
	return fd
}

func receive(conn *net.UnixConn) (frame, error) {
	header, control := make([]byte, headerBytes), make([]byte, syscall.CmsgSpace(4*maxFiles))
	n, controlBytes, _, _, err := conn.ReadMsgUnix(header, control)
	if err != nil {
		return frame{}, err
	}
	f := frame{verb: verb(header[0])}
	parts, _ := syscall.ParseSocketControlMessage(control[:controlBytes])
	for i := range parts {
		fds, _ := syscall.ParseUnixRights(&parts[i])
		for _, fd := range fds {
			f.files = append(f.files, os.NewFile(uintptr(fd), "received"))
		}
	}
	if _, err := io.ReadFull(conn, header[n:]); err != nil {
		return f, err
	}
	size := binary.BigEndian.Uint32(header[1:])
	if size > maxBody {
		return f, fmt.Errorf("a frame of %d bytes", size)
	}
	f.body = make([]byte, size)
	_, err = io.ReadFull(conn, f.body)
	return f, err
}

// program is what to start. None of its strings holds a NUL.
type program struct {
	path, dir string
	args, env []string
	// streams are standard input, output and error.
	streams [3]*os.File
	// output is the read end of the output's pipe, slot the held ticket, and lock the Command's. Each may be nil.
	output, slot, lock *os.File
	// contained has the helper end what the program leaves running.
	contained bool
}

// frame keeps the strings as bytes: paths and variables need not be UTF-8.
func (p program) frame() frame {
	f := frame{verb: verbStart, files: p.streams[:], body: []byte{0, 0, 0, 0}}
	if p.contained {
		f.body[3] = 1
	}
	for i, file := range []*os.File{p.output, p.slot, p.lock} {
		if file != nil {
			f.body[i], f.files = 1, append(f.files, file)
		}
	}
	f.body = binary.BigEndian.AppendUint32(f.body, uint32(len(p.args)))
	for _, list := range [][]string{{p.path, p.dir}, p.args, p.env} {
		for _, text := range list {
			f.body = append(append(f.body, text...), 0)
		}
	}
	return f
}

func programOf(f frame) (program, error) {
	const fixed = 8
	if len(f.body) <= fixed || len(f.files) != 3+int(f.body[0])+int(f.body[1])+int(f.body[2]) {
		return program{}, errors.New("the descriptors did not arrive")
	}
	texts := strings.Split(string(f.body[fixed:len(f.body)-1]), "\x00")
	envAt := 2 + int(binary.BigEndian.Uint32(f.body[4:]))
	if envAt > len(texts) || slices.Max(f.body[:4]) > 1 || f.body[len(f.body)-1] != 0 {
		return program{}, errors.New("the program is malformed")
	}
	p := program{path: texts[0], dir: texts[1], args: texts[2:envAt], env: texts[envAt:], streams: [3]*os.File(f.files), contained: f.body[3] == 1}
	rest := f.files[3:]
	for i, file := range []**os.File{&p.output, &p.slot, &p.lock} {
		if f.body[i] == 1 {
			*file, rest = rest[0], rest[1:]
		}
	}
	return p, nil
}

// exit is how a command's first process ended.
type exit struct {
	code int
	// alone says that no process of the command is left.
	alone bool
}

func (e exit) frame(v verb) frame {
	f := frame{verb: v, body: []byte{byte(e.code), 0}}
	if e.alone {
		f.body[1] = 1
	}
	return f
}

func exitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		if file != nil {
			_ = file.Close()
		}
	}
}

// drain reads a pipe until its writers are gone, so that none of them gets SIGPIPE.
func drain(pipe *os.File) {
	if pipe != nil {
		_, _ = io.Copy(io.Discard, pipe)
		_ = pipe.Close()
	}
}
